// Runs one launch of the kernel KERNEL_NAME, from the file KERNEL_SOURCE, on the CPU.
//
//   runner GRID_X GRID_Y GRID_Z BLOCK_X BLOCK_Y BLOCK_Z SHARED_BYTES BACKWARDS
//
// Each argument comes on stdin as a 64-bit byte count and its bytes, which go to stdout afterwards.
// Every CUDA thread is a fiber that runs until it must wait. A warp runs as far ahead as it may,
// and BACKWARDS reverses blocks, warps and lanes, so a missing barrier changes the result.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

#include <type_traits>
#include <utility>

#include "cuda_on_cpu.h"

constexpr size_t SHARED_LIMIT = 48 * 1024;
thread_local float4 shared_memory[SHARED_LIMIT / sizeof(float4)];  // a kernel's `extern __shared__`

#include KERNEL_SOURCE

namespace harness {

constexpr int MAX_THREADS = 1024, MAX_ARGUMENTS = 32;
constexpr size_t STACK_BYTES = 64 * 1024;
constexpr unsigned char UNWRITTEN = 0xff;  // reads as NaN

enum class Wait { warp, block, finished };

struct Fiber {
    ucontext_t context;
    Wait wait;
    int line;
    unsigned value;
};

struct Argument {
    uint64_t size;
    void* bytes;
};

Fiber fibers[MAX_THREADS];
alignas(16) char stacks[MAX_THREADS][STACK_BYTES];
ucontext_t scheduler;
int current;
bool backwards;
unsigned exchanged[WARP];
Argument arguments[MAX_ARGUMENTS];
size_t argument_count;

void require(bool condition, const char* complaint) {
    if (condition) return;
    fprintf(stderr, "%s\n", complaint);
    _Exit(1);
}

int in_order(int index, int count) { return backwards ? count - 1 - index : index; }
int volume(dim3 size) { return size.x * size.y * size.z; }
dim3 unflatten(unsigned index, dim3 size) {
    return {index % size.x, index / size.x % size.y, index / size.x / size.y};
}

int lane() { return current % WARP; }

void suspend(Wait wait, int line) {
    fibers[current].wait = wait;
    fibers[current].line = line;
    swapcontext(&fibers[current].context, &scheduler);
}

const unsigned* exchange(unsigned mask, unsigned value, int line) {
    require(mask == ~0u, "only whole warps are supported");
    fibers[current].value = value;
    suspend(Wait::warp, line);
    return exchanged;
}

void block_barrier(int line) { suspend(Wait::block, line); }

template <typename Parameter>
Parameter read_as(const Argument& argument) {
    if constexpr (std::is_pointer_v<Parameter>) {
        return static_cast<Parameter>(argument.bytes);
    } else {
        require(argument.size == sizeof(Parameter), "a scalar argument has the wrong size");
        return *static_cast<Parameter*>(argument.bytes);
    }
}

template <typename... Parameters, size_t... Index>
void call(void (*kernel)(Parameters...), std::index_sequence<Index...>) {
    require(argument_count == sizeof...(Parameters), "wrong number of arguments");
    kernel(read_as<Parameters>(arguments[Index])...);
}

template <typename... Parameters>
void call(void (*kernel)(Parameters...)) {
    call(kernel, std::index_sequence_for<Parameters...>());
}

void run_thread() {
    call(KERNEL_NAME);
    suspend(Wait::finished, 0);
}

void start(int thread) {
    ucontext_t* context = &fibers[thread].context;
    getcontext(context);
    context->uc_stack.ss_sp = stacks[thread];
    context->uc_stack.ss_size = STACK_BYTES;
    makecontext(context, run_thread, 0);
}

void resume(int thread) {
    current = thread;
    threadIdx = unflatten(thread, blockDim);
    swapcontext(&scheduler, &fibers[thread].context);
}

Wait common_wait(const Fiber* first, int count) {
    for (const Fiber* other = first; other < first + count; ++other)
        require(other->wait == first->wait && other->line == first->line,
                "threads diverged at a barrier or a shuffle");
    return first->wait;
}

void run_warp(int first) {
    do {
        for (int i = 0; i < WARP; ++i) exchanged[i] = fibers[first + i].value;
        for (int i = 0; i < WARP; ++i) resume(first + in_order(i, WARP));
    } while (common_wait(fibers + first, WARP) == Wait::warp);
}

void run_block(size_t shared_bytes) {
    const int threads = volume(blockDim), warps = threads / WARP;
    unsigned char* const shared = reinterpret_cast<unsigned char*>(shared_memory);
    memset(shared, UNWRITTEN, SHARED_LIMIT);
    for (int thread = 0; thread < threads; ++thread) start(thread);
    do {
        for (int i = 0; i < warps; ++i) run_warp(in_order(i, warps) * WARP);
    } while (common_wait(fibers, threads) == Wait::block);
    for (size_t i = shared_bytes; i < SHARED_LIMIT; ++i)
        require(shared[i] == UNWRITTEN, "a write went past the end of shared memory");
}

// Each argument gets an allocation of its exact size, which AddressSanitizer then guards.
void read_arguments() {
    for (uint64_t size; fread(&size, sizeof size, 1, stdin) == 1;) {
        require(argument_count < MAX_ARGUMENTS, "too many arguments");
        void* bytes = malloc(size);
        require(bytes && fread(bytes, 1, size, stdin) == size, "an argument is cut short");
        arguments[argument_count++] = {size, bytes};
    }
}

}  // namespace harness

int main(int count, char** words) {
    using namespace harness;
    require(count == 9, "expected a grid, a block, the shared bytes and an order");
    const auto number = [&](int index) { return unsigned(atoi(words[index])); };
    gridDim = {number(1), number(2), number(3)};
    blockDim = {number(4), number(5), number(6)};
    backwards = number(8);
    require(volume(blockDim) <= MAX_THREADS && volume(blockDim) % harness::WARP == 0,
            "a block is a whole number of warps, and at most 1024 threads");
    require(number(7) <= SHARED_LIMIT, "a block has at most 48 KiB of shared memory");

    read_arguments();
    for (int block = 0; block < volume(gridDim); ++block) {
        blockIdx = unflatten(in_order(block, volume(gridDim)), gridDim);
        run_block(number(7));
    }
    for (size_t i = 0; i < argument_count; ++i)
        fwrite(arguments[i].bytes, 1, arguments[i].size, stdout);
}
