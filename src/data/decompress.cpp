#include "data/decompress.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <memory>
#include <span>

#include "base/fail.h"

namespace headway {
namespace {

constexpr size_t kBlockBytes = 1U << 16U;

// Moves what it can from `in` to the free part of `out`, shrinking both. Returns whether the input
// so far ends cleanly, or throws if it is damaged.
using Inflate = std::function<bool(std::string_view& in, std::span<char>& out)>;

Inflate gzip_stream(const std::string& name) {
  const std::shared_ptr<z_stream> stream(new z_stream{}, [](z_stream* s) {
    inflateEnd(s);
    delete s;
  });
  if (inflateInit2(stream.get(), MAX_WBITS + 16) != Z_OK) fail("zlib could not start");
  return [stream, name](std::string_view& in, std::span<char>& out) {
    if (stream->total_in == 0) {  // tapes and block devices pad a member with zeros
      in.remove_prefix(std::min(in.find_first_not_of('\0'), in.size()));
      if (in.empty()) return true;
    }
    stream->next_in = reinterpret_cast<const Bytef*>(in.data());
    stream->avail_in = in.size();
    stream->next_out = reinterpret_cast<Bytef*>(out.data());
    stream->avail_out = out.size();
    const int status = inflate(stream.get(), Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      refuse("{} is a damaged gzip file: {}", name,
             stream->msg != nullptr ? stream->msg : "no detail");
    }
    in = in.substr(in.size() - stream->avail_in);
    out = out.last(stream->avail_out);
    if (status == Z_STREAM_END) inflateReset(stream.get());  // another member may follow
    return status == Z_STREAM_END;
  };
}

Inflate zstd_stream(const std::string& name) {
  const std::shared_ptr<ZSTD_DCtx> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  ZSTD_DCtx_setParameter(context.get(), ZSTD_d_windowLogMax, 31);  // as `zstd --long=31` needs
  return [context, name](std::string_view& in, std::span<char>& out) {
    ZSTD_inBuffer from{in.data(), in.size(), 0};
    ZSTD_outBuffer to{out.data(), out.size(), 0};
    const size_t status = ZSTD_decompressStream(context.get(), &to, &from);
    if (ZSTD_isError(status) != 0)
      refuse("{} is a damaged zstd file: {}", name, ZSTD_getErrorName(status));
    in.remove_prefix(from.pos);
    out = out.subspan(to.pos);
    return status == 0;
  };
}

Inflate plain_stream() {
  return [](std::string_view& in, std::span<char>& out) {
    const size_t count = in.copy(out.data(), out.size());
    in.remove_prefix(count);
    out = out.subspan(count);
    return true;
  };
}

bool is_gzip(std::string_view start) { return start.starts_with("\x1F\x8B"); }

Inflate stream_for(std::string_view start, const std::string& name) {
  if (!is_compressed(start)) return plain_stream();
  return is_gzip(start) ? gzip_stream(name) : zstd_stream(name);
}

}  // namespace

bool is_compressed(std::string_view start) {
  const bool skippable_frame =
      start.size() >= 4 && (start[0] & 0xF0) == 0x50 && start.substr(1, 3) == "\x2A\x4D\x18";
  return is_gzip(start) || start.starts_with("\x28\xB5\x2F\xFD") || skippable_frame;
}

void read_decompressed(const File& file, const std::string& name,
                       const std::function<bool(std::string_view)>& take) {
  std::string input(kBlockBytes, '\0');
  std::string output(kBlockBytes, '\0');
  std::span<char> free = output;
  Inflate inflate_some;
  bool complete = true;
  for (uint64_t offset = 0;;) {
    std::string_view unread(input.data(), file.read_at(offset, input.data(), input.size()));
    if (unread.empty()) break;
    if (offset == 0) inflate_some = stream_for(unread, name);
    offset += unread.size();
    for (bool filled = false; !unread.empty() || (filled && !complete);) {
      complete = inflate_some(unread, free);
      filled = free.empty();
      if (!filled) continue;
      if (!take(output)) return;
      free = output;
    }
  }
  if (!complete) refuse("{} ends in the middle of its compressed data; was it copied whole?", name);
  take(std::string_view(output).substr(0, output.size() - free.size()));
}

}  // namespace headway
