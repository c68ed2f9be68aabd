#!/usr/bin/env bash
# Builds Headway, tests it on the GPU and races it against PyTorch, with no network. It needs the
# CUDA toolkit, CMake, g++ and a python3 with PyTorch; build/gpu-kit, which `./dev gpu-kit` fills
# on another machine, has the rest. `bench/gpu.sh cpu` rehearses without a GPU.
set -euo pipefail
cd "$(dirname "$0")/.."
device=${1:-cuda}
kit=$PWD/build/gpu-kit

# PyTorch's wheels bring a cuDNN, which serves if the system has none.
cudnn=$(python3 -c 'import nvidia.cudnn as c; print(next(iter(c.__path__)))' 2>/dev/null || true)
export HEADWAY_CUDA_PATH=${HEADWAY_CUDA_PATH:-}${cudnn:+:$cudnn/lib}

# Without CMAKE_OPTIMIZE_DEPENDENCIES, make would build one layer at a time.
cmake -S . -B build/gpu -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 \
  -DCMAKE_CXX_FLAGS_RELEASE='-O2 -ftree-vectorize -DNDEBUG' -DHEADWAY_MPI=OFF \
  -DHEADWAY_SERVER=OFF -DCMAKE_OPTIMIZE_DEPENDENCIES=ON \
  -DCMAKE_PREFIX_PATH="$kit/usr;$kit/cudnn-frontend;$cudnn" >&2
cmake --build build/gpu --parallel "$(nproc)" --target headway >&2

# A failed check makes the timings suspect, but they are still wanted in the report.
status=0
build/gpu/headway selftest --device "$device" || status=$?
((status != 2)) || exit $status
echo
python3 bench/gpu.py build/gpu/headway --device "$device"
echo "That took $SECONDS seconds."
exit $status
