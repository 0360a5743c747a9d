# bench/NAME.cu becomes bench_NAME, which times the kernels in kernels/NAME.

add_library(rankfold_bench_harness STATIC harness.cpp)
target_link_libraries(rankfold_bench_harness PUBLIC rankfold_core)
rankfold_expose(rankfold_bench_harness PUBLIC bench)

file(GLOB benchmarks CONFIGURE_DEPENDS *.cu)
foreach(source IN LISTS benchmarks)
  get_filename_component(name ${source} NAME_WE)
  add_executable(bench_${name} ${source})
  target_link_libraries(bench_${name} PRIVATE rankfold_bench_harness rankfold_kernels_${name} CUDA::cublas CUDA::curand)
  target_link_options(bench_${name} PRIVATE LINKER:--as-needed)
endforeach()
