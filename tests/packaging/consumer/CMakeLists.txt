cmake_minimum_required(VERSION 3.22)
project(Consumer LANGUAGES CXX)

find_package(Lockstep 0.1 REQUIRED)
add_executable(sum sum.cpp)
target_link_libraries(sum PRIVATE Lockstep::collectives Lockstep::annotate)
