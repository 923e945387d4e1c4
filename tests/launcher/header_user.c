/* A program that has nothing from Gemmery but a header. It launches at other sizes than were planned. */

#include "my gemm.h"

#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>

enum { M = 35, N = 37, K = 100, one = 0x3c00, fifty = 0x5240 };

static void must(hipError_t error) {
    if (error != hipSuccess) {
        puts(hipGetErrorName(error));
        exit(1);
    }
}

static void* ones(size_t count) {
    static uint16_t values[N * K];
    void* pointer;
    for (size_t i = 0; i < count; ++i)
        values[i] = one;
    must(hipMalloc(&pointer, 2 * count));
    must(hipMemcpy(pointer, values, 2 * count, hipMemcpyHostToDevice));
    return pointer;
}

static void launch(hipModule_t module, const char* kernel, const uint32_t grid[3], const uint32_t block[3],
                   void* arguments, size_t size) {
    hipFunction_t function;
    void* extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, arguments, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     HIP_LAUNCH_PARAM_END};
    must(hipModuleGetFunction(&function, module, kernel));
    must(
        hipModuleLaunchKernel(function, grid[0], grid[1], grid[2], block[0], block[1], block[2], 0, NULL, NULL, extra));
}

int main(void) {
    my_gemm_sizes sizes = my_gemm_planned_sizes();
    sizes.M = -1;
    puts(my_gemm_check(&sizes));
    sizes.M = M;
    puts(my_gemm_check(&sizes));
    sizes.lda = sizes.ldc = sizes.ldd = M;
    sizes.N = N;
    sizes.K = sizes.ldb = K;
    if (my_gemm_check(&sizes) != NULL || my_gemm_launch_count != 2)
        return 1;

    my_gemm_operands operands;
    operands.A = ones(M * K);
    operands.B = ones(K * N);
    operands.C = operands.D = ones(M * N);
    operands.alpha = 0.5F;
    operands.beta = 0;
    must(hipMalloc(&operands.workspace, my_gemm_workspace_bytes(&sizes)));

    hipModule_t module;
    uint32_t grid[3];
    must(hipModuleLoadData(&module, my_gemm_code_object));
    my_gemm_launch0_arguments first = my_gemm_launch0_pack(&sizes, &operands);
    my_gemm_launch0_grid(&sizes, grid);
    launch(module, my_gemm_launch0_kernel, grid, my_gemm_launch0_block, &first, sizeof first);
    my_gemm_launch1_arguments second = my_gemm_launch1_pack(&sizes, &operands);
    my_gemm_launch1_grid(&sizes, grid);
    launch(module, my_gemm_launch1_kernel, grid, my_gemm_launch1_block, &second, sizeof second);

    uint16_t result[M * N];
    int wrong = 0;
    must(hipMemcpy(result, operands.D, sizeof result, hipMemcpyDeviceToHost));
    for (int i = 0; i < M * N; ++i)
        wrong += result[i] != fifty;
    printf("%d of %d values are wrong\n", wrong, M * N);
    must(hipModuleUnload(module));
    return 0;
}
