#include "serve/server.h"

#include <malloc.h>

#include <ctime>
#include <future>
#include <mutex>

#include "base/unicode.h"
#include "serve/access.h"
#include "serve/http.h"
#include "serve/service.h"
#include "tasks/labelled/head.h"
#include "tasks/task.h"

namespace headway::serve {
namespace {

// For requests that are running, being read or refused, and for idle clients.
constexpr size_t kSpareConnections = 256;
constexpr size_t kLargeBody = 16384;

Reply page_file(const std::string& name, const char* type) {
  static const std::map<std::string, std::string> kFiles = {
#include "page.inc"
  };
  return {.body = kFiles.at(name),
          .type = type,
          .headers = {{"Content-Security-Policy",
                       "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; "
                       "connect-src 'self'; frame-ancestors 'none'"}}};
}

std::string name_of(const fs::path& folder) {
  const fs::path whole = (fs::absolute(folder) / "").lexically_normal();
  return replace_invalid_utf8(whole.parent_path().filename().string());
}

std::unique_ptr<Service> make_service(const Served& served) {
  const Task& task = task_of(served.model);
  if (task.can(Use::generate)) return make_completion_service(served);
  return task.can(Use::predict) ? make_prediction_service(served)
                                : make_translation_service(served);
}

class Routes {
 public:
  Routes(const Served& served, Service& service) : served_(served), service_(service) {
    const Model& model = served.model;
    card_ = {{"id", served.name},       {"object", "model"},  {"created", std::time(nullptr)},
             {"owned_by", "headway"},   {"kind", model.kind}, {"context", model.context},
             {"route", service.route()}};
    if (task_of(model).can(Use::predict)) card_["fields"] = input_fields(model);
    if (const auto& labels = labelled::names_in(model, labelled::kLabels); !labels.empty())
      card_["labels"] = labels;
    if (model.chat && task_of(model).can(Use::generate)) card_["chat"] = true;
    if (model.generation.temperature) card_["temperature"] = *model.generation.temperature;
    if (model.generation.beam) card_["beam"] = *model.generation.beam;
  }

  Reply operator()(const Request& request) const {
    const std::string& path = request.path;
    const bool is_public = path == "/" || path == "/script.js" || path == "/health";
    if (!is_public) check_access(request, served_.options);
    const bool is_work = service_.answers(path);
    if (!is_work && !is_public && path != "/v1/models" && path != "/v1/models/" + served_.name) {
      throw Refusal(404, "not_found",
                    fmt::format("there is no such route; this model, of the kind '{}', answers "
                                "POST {}{}",
                                served_.model.kind, service_.route(),
                                card_.contains("chat")           ? " and /v1/chat/completions"
                                : path == "/v1/chat/completions" ? ", and has no chat template"
                                                                 : ""));
    }
    if (is_work ? request.method != "POST" : request.method != "GET" && request.method != "HEAD") {
      const std::string allowed = is_work ? "POST" : "GET, HEAD";
      Reply reply = error_reply(Refusal(405, "wrong_method", path + " takes only " + allowed));
      reply.headers["Allow"] = allowed;
      return reply;
    }
    if (is_work) return work(request);
    if (path == "/") return page_file("index", "text/html; charset=utf-8");
    if (path == "/script.js") return page_file("script", "text/javascript; charset=utf-8");
    if (path == "/health") {
      const Load load = service_.load();
      return {to_text({{"status", "ok"}, {"running", load.running}, {"waiting", load.waiting}})};
    }
    return {to_text(path == "/v1/models" ? Json{{"object", "list"}, {"data", Json::array({card_})}}
                                         : card_)};
  }

 private:
  // Parsed and tokenised, a body can take 30 times its size. So large ones take turns, each until
  // it is refused or begins to wait for the model, which it shows by asking after its client.
  [[nodiscard]] Reply work(Request request) const {
    static std::mutex turns;
    const std::string text = request.read_body();
    if (text.size() < kLargeBody) return service_.answer(parse_body(text), request);
    std::unique_lock turn(turns);
    const auto end_turn = std::make_shared<std::function<void()>>([&] { turn = {}; });
    request.is_gone = [pending = std::weak_ptr(end_turn), is_gone = request.is_gone] {
      if (const auto end = pending.lock()) (*end)();
      return is_gone();
    };
    return service_.answer(parse_body(text), request);
  }

  const Served& served_;
  Service& service_;
  Json card_;
};

}  // namespace

void run_server(const Options& options, const std::shared_ptr<Backend>& backend,
                ServerObserver& observer) {
  // Left to itself, glibc would keep tens of megabytes for each thread that once needed them.
  ::mallopt(M_ARENA_MAX, 2);
  ::mallopt(M_MMAP_THRESHOLD, 1 << 19);
  ::mallopt(M_TRIM_THRESHOLD, 1 << 20);
  HttpServer http(options.host, options.port);
  check_exposure(options, http.is_loopback());
  StoredModel stored = open_for_inference(options.model);
  Model& model = stored.model;
  if (options.context) {
    require_use(stored, Use::generate);
    model.context = *options.context;
  }
  if (const Task& task = task_of(model); !task.can(Use::generate) && !task.can(Use::translate) &&
                                         !task.can(Use::parse) && !task.can(Use::predict))
    refuse_kind(stored, "a model that generates, translates or predicts");
  const Workspace weights = stored.load_for_inference(backend);
  const Served served{name_of(options.model), model, weights, options};
  const std::unique_ptr<Service> service = make_service(served);
  const Site site{.answer = Routes(served, *service),
                  .log = [&](const std::string& line) { observer.answered(line); },
                  .should_stop = [&] { return observer.should_stop(); },
                  .body_bytes = options.body_bytes,
                  .connections = options.queue + options.batch.value_or(0) + kSpareConnections};

  const bool is_ipv6 = options.host.find(':') != std::string::npos;
  observer.listening(
      fmt::format("http://{}:{}", is_ipv6 ? "[" + options.host + "]" : options.host, http.port()),
      http.port());
  // The model keeps this thread: a GPU's context and OpenMP's team both belong to it.
  std::future<void> listening = std::async(std::launch::async, [&] {
    const std::unique_ptr<Service, void (*)(Service*)> closing(service.get(),
                                                               [](Service* own) { own->close(); });
    http.run(site);
  });
  service->work();
  listening.get();
}

}  // namespace headway::serve
