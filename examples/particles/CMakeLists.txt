# cmake -B build -DCMAKE_PREFIX_PATH=<where rankfold is installed> && cmake --build build
# mpirun -n 3 build/particles

cmake_minimum_required(VERSION 3.22)
project(particles LANGUAGES CXX)

find_package(rankfold 0.2 REQUIRED)

add_executable(particles particles.cpp)
target_link_libraries(particles PRIVATE rankfold::rankfold)
