// Just enough of CUDA to compile our kernels, unchanged, for the CPU, and a program that launches them.
//
// It reads launches on stdin: "NAME BLOCKS THREADS", then for each argument "CODE SIZE\n" and SIZE bytes, where CODE is
// pycuda's P, i or f. It answers with the bytes of each writable array. Every array is a heap block of its exact size,
// so AddressSanitizer sees overruns, and every CUDA thread is a real one, so ThreadSanitizer sees missing barriers.
#include <math.h>
#include <pthread.h>

#include <cstring>
#include <functional>
#include <iostream>
#include <list>
#include <map>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

struct Index { unsigned x; };
static thread_local Index threadIdx, blockIdx;
static Index blockDim;
static pthread_barrier_t block_barrier;

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)
#define __syncthreads() pthread_barrier_wait(&block_barrier)

struct Argument { std::vector<char> bytes; bool writable; };

template <class T> T read_argument(std::list<Argument>& arguments) {
    char code;
    size_t size;
    (std::cin >> code >> size).ignore();
    const char wanted = std::is_pointer_v<T> ? 'P' : std::is_same_v<T, int> ? 'i' : std::is_same_v<T, float> ? 'f' : '?';
    if (code != wanted) {
        std::cerr << "argument " << arguments.size() << " is " << code << ", but the kernel takes " << wanted << "\n";
        std::exit(1);
    }
    const bool writable = std::is_pointer_v<T> && !std::is_const_v<std::remove_pointer_t<T>>;
    char* bytes = arguments.emplace_back(Argument{std::vector<char>(size), writable}).bytes.data();
    std::cin.read(bytes, size);
    if constexpr (std::is_pointer_v<T>) return reinterpret_cast<T>(bytes);
    else return *reinterpret_cast<T*>(bytes);
}

template <class... Parameters> void launch(void (*kernel)(Parameters...)) {
    unsigned blocks;
    std::cin >> blocks >> blockDim.x;
    std::list<Argument> arguments;
    const std::tuple<Parameters...> values{read_argument<Parameters>(arguments)...};

    pthread_barrier_t block_end;  // Blocks take turns, since they share the statics that stand for shared memory.
    pthread_barrier_init(&block_end, nullptr, blockDim.x);
    pthread_barrier_init(&block_barrier, nullptr, blockDim.x);
    std::vector<std::thread> threads;
    for (unsigned thread = 0; thread < blockDim.x; ++thread) {
        threads.emplace_back([&, thread] {
            threadIdx.x = thread;
            for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
                std::apply(kernel, values);
                pthread_barrier_wait(&block_end);
            }
        });
    }
    for (auto& thread : threads) thread.join();
    pthread_barrier_destroy(&block_barrier);
    pthread_barrier_destroy(&block_end);

    for (const Argument& argument : arguments) {
        std::cout.put(argument.writable);
        if (argument.writable) std::cout.write(argument.bytes.data(), argument.bytes.size());
    }
    std::cout.flush();
}

#define KERNEL(name) {#name, [] { launch(name); }}

inline int serve(const std::map<std::string, std::function<void()>>& kernels) {
    std::ios::sync_with_stdio(false);
    for (std::string name; std::cin >> name;) kernels.at(name)();
    return 0;
}
