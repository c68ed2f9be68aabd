#!/usr/bin/env bash
# Builds Headway, tests it on the GPU and races it against PyTorch, with no network.
#
#   bench/gpu.sh [STAGE...]    of: build selftest train gpt2 small primer-ez cores [all]
#
# Each stage leaves what it printed in $RESULTS/STAGE.txt, and one that fails does not stop the rest.
# $HEADWAY names a program that is already built. DEVICE=cpu rehearses without a GPU.
set -uo pipefail
cd "$(dirname "$0")/.." || exit
device=${DEVICE:-cuda}
headway=${HEADWAY:-build/gpu/headway}
results=${RESULTS:-build/gpu-results}

# PyTorch's wheels bring a cuDNN, which serves if the system has none.
cudnn=$(python3 -c 'import nvidia.cudnn as c; print(next(iter(c.__path__)))' 2>/dev/null)
export HEADWAY_CUDA_PATH=${HEADWAY_CUDA_PATH:-}${cudnn:+:$cudnn/lib}

# With the libraries that `./dev gpu-kit` has gathered on another machine.
build() {
  local kit=$PWD/build/gpu-kit
  # Without CMAKE_OPTIMIZE_DEPENDENCIES, make would build one layer at a time.
  cmake -S . -B build/gpu -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 \
    -DCMAKE_CXX_FLAGS_RELEASE='-O2 -ftree-vectorize -DNDEBUG' -DHEADWAY_MPI=OFF \
    -DHEADWAY_SERVER=OFF -DCMAKE_OPTIMIZE_DEPENDENCIES=ON \
    -DCMAKE_PREFIX_PATH="$kit/usr;$kit/cudnn-frontend;$cudnn" &&
    cmake --build build/gpu --parallel "$(nproc)" --target headway
}

# interrupted FOLDER FLAG...: trains for a moment, stops as Ctrl-C does, and resumes.
interrupted() {
  local command=("$headway" train "${@:2}" --out "$1" --device "$device" --time 6s)
  "${command[@]}" &
  while [[ ! -s $1/metrics.jsonl ]] && kill -0 $! 2>/dev/null; do sleep 0.1; done
  sleep 1 && kill -TERM $!
  wait $!
  "${command[@]}" --resume
}

# The default on the manual. A translator, and then an adapter on `gpt2`, learn to write it in capitals.
train() (
  folder=$(mktemp -d) && trap 'rm -r "$folder"' EXIT
  cat docs/*.md | tr -d '\t' | grep '[a-z]' | cut -d ' ' -f 1-4 >"$folder/source"
  tr '[:lower:]' '[:upper:]' <"$folder/source" >"$folder/target"
  { printf 'prompt\tcompletion\n' && paste "$folder/source" "$folder/target" | tr -d '"'; } >"$folder/chats.tsv"
  interrupted "$folder/text" docs/*.md --epochs 0 &&
    "$headway" generate "$folder/text" --prompt The --tokens 40 --device "$device" &&
    interrupted "$folder/pairs" --source "$folder/source" --target "$folder/target" &&
    head -n 5 "$folder/source" | "$headway" translate "$folder/pairs" --device "$device" &&
    "$headway" train docs/*.md --arch gpt2 --steps 20 --out "$folder/base" --device "$device" &&
    interrupted "$folder/adapted" "$folder/chats.tsv" --from "$folder/base" --lora 4 --epochs 0 &&
    echo The | "$headway" chat "$folder/adapted" --tokens 20 --device "$device"
)

run_stage() {
  case $1 in
    build | train) "$1" ;;
    selftest) "$headway" selftest --device "$device" ;;
    *) python3 bench/gpu.py "$headway" "$1" --device "$device" ;;
  esac
}

(($#)) || set -- selftest train gpt2 small primer-ez cores
[[ -x $headway || $1 == build ]] || set -- build "$@"
mkdir -p "$results"
failed=0
for stage in "$@"; do
  SECONDS=0
  run_stage "$stage" 2>&1 | tee "$results/$stage.txt"
  status=$?
  echo "The stage $stage ended with status $status after $SECONDS s." | tee -a "$results/$stage.txt"
  ((status == 0)) || failed=1
  [[ -x $headway ]] || break
done
exit $failed
