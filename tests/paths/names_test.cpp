#include <gtest/gtest.h>

#include "symbols/function_names.hpp"

namespace lockstep::symbols {
namespace {

TEST(FunctionNames, AModulesProcedureReadsAlikeFromEveryFortranCompiler) {
    for (const char* symbol :
         {"__mp_MOD_mp_sum", "__mp_MOD_mp_sum.constprop.0", "__mp.parts_MOD_mp_sum", "mp_mp_mp_sum_", "_QMmpPmp_sum"}) {
        EXPECT_EQ(readable_name(symbol), "mp::mp_sum") << symbol;
    }
}

TEST(FunctionNames, OtherSymbolsOnlyLoseTheirSuffix) {
    EXPECT_EQ(readable_name("VecNorm.cold"), "VecNorm");
    EXPECT_EQ(readable_name("start_mp_job"), "start_mp_job");
    EXPECT_EQ(readable_name("__Pyx_MOD_Init"), "__Pyx_MOD_Init");
    EXPECT_EQ(readable_name("_ZN6solver4stepEi"), "solver::step");
}

TEST(FunctionNames, AnEntryHasNeitherTypesNorFortransUnderscore) {
    EXPECT_EQ(short_name("std::pair<int, long> la::Vector<double, std::allocator<double> >::norm<2>"),
              "la::Vector::norm");
    EXPECT_EQ(short_name("unsigned long const& la::size[abi:cxx11]"), "la::size");
    EXPECT_EQ(short_name("(anonymous namespace)::reduce"), "reduce");
    EXPECT_EQ(short_name("c10d::(anonymous namespace)::Work::wait"), "c10d::Work::wait");
    EXPECT_EQ(short_name("la::Vector<float>::operator*"), "la::Vector::operator*");
    EXPECT_EQ(short_name("pdgemm_"), "pdgemm");
    EXPECT_EQ(short_name("at::add_"), "at::add_");
}

}  // namespace
}  // namespace lockstep::symbols
