// A process that plays the card. Its memory is out of Python's reach, as a real card's is.
// It reads requests of three 64-bit numbers from standard input; process.py writes them.
#include <algorithm>
#include <tuple>
#include <vector>

#include "host_cuda.h"
#include "kernels.cu"  // the kernels, then KERNELS(X), which names each of them

void receive(void* target, size_t size) {
  if (size && fread(target, size, 1, stdin) != 1) exit(0);
}

template <class T>
T receive() {
  T value;
  receive(&value, sizeof(T));
  return value;
}

void send(const void* source, size_t size) {
  if (size) fwrite(source, size, 1, stdout);
  fflush(stdout);
}

// A real launch copies bytes unchecked. Here a wrong kind or size of argument is a fault.
template <class T>
T receive_argument() {
  uint64_t kind = receive<uint64_t>(), size = receive<uint64_t>();
  char wanted = std::is_pointer_v<T> ? 'P' : std::is_class_v<T> ? 'V' : std::is_integral_v<T> ? 'i' : 'f';
  if (kind != uint64_t(wanted) || size != sizeof(T)) fault("an argument has the wrong type");
  return receive<T>();
}

template <class... Parameters>
void launch(void (*kernel)(Parameters...), uint64_t count) {
  bool backwards = receive<uint64_t>();
  uint64_t most_warps = receive<uint64_t>();  // fewer than all, to try the far end of a huge grid
  if (count != sizeof...(Parameters)) fault("the number of arguments is wrong");
  std::tuple<Parameters...> arguments{receive_argument<Parameters>()...};
  std::function<void()> thread = [&] { std::apply(kernel, arguments); };
  for (unsigned turn = 0; turn < gridDim.x && most_warps; ++turn) {
    blockIdx.x = backwards ? gridDim.x - 1 - turn : turn;
    uint64_t warps = std::min<uint64_t>(blockDim.x / 32, most_warps);
    run_block(warps, backwards, thread);
    most_warps -= warps;
  }
}

enum Request : uint64_t { ALLOCATE, FREE, WRITE, READ, LAUNCH };

int main() {
#define LAUNCHER(...) [](uint64_t count) { launch(__VA_ARGS__, count); },
  void (*launchers[])(uint64_t) = {KERNELS(LAUNCHER)};
  for (;;) {
    auto request = receive<Request>();
    uint64_t first = receive<uint64_t>(), second = receive<uint64_t>();
    void* address = reinterpret_cast<void*>(first);
    switch (request) {
      case ALLOCATE:  // exactly the size asked for, and full of rubbish
        if (posix_memalign(&address, 256, second)) fault("out of memory");
        if (second < 1 << 30) memset(address, 0xCB, second);
        send(&address, sizeof(address));
        break;
      case FREE: free(address); break;
      case WRITE: receive(address, second); break;
      case READ: send(address, second); break;
      case LAUNCH:
        gridDim.x = receive<uint64_t>();
        blockDim.x = receive<uint64_t>();
        if (!gridDim.x || !blockDim.x || blockDim.x % 32 || blockDim.x > 1024) fault("bad launch");
        launchers[first](second);
        send(&first, sizeof(first));
    }
  }
}
