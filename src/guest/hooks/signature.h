// Turns a row's parameter types into a parameter list, and into the arguments that pass it on.
#pragma once

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TRANCHE_PARAMETERS(...) TRANCHE_BY_COUNT(TRANCHE_P, __VA_ARGS__)(__VA_ARGS__)
#define TRANCHE_ARGUMENTS(...) TRANCHE_BY_COUNT(TRANCHE_A, __VA_ARGS__)

#define TRANCHE_BY_COUNT(prefix, ...)                                                                            \
  TRANCHE_TWELFTH(__VA_ARGS__ __VA_OPT__(, ) prefix##11, prefix##10, prefix##9, prefix##8, prefix##7, prefix##6, \
                  prefix##5, prefix##4, prefix##3, prefix##2, prefix##1, prefix##0, )
#define TRANCHE_TWELFTH(a, b, c, d, e, f, g, h, i, j, k, twelfth, ...) twelfth

#define TRANCHE_P0()
#define TRANCHE_P1(T) T a1
#define TRANCHE_P2(T, ...) T a2, TRANCHE_P1(__VA_ARGS__)
#define TRANCHE_P3(T, ...) T a3, TRANCHE_P2(__VA_ARGS__)
#define TRANCHE_P4(T, ...) T a4, TRANCHE_P3(__VA_ARGS__)
#define TRANCHE_P5(T, ...) T a5, TRANCHE_P4(__VA_ARGS__)
#define TRANCHE_P6(T, ...) T a6, TRANCHE_P5(__VA_ARGS__)
#define TRANCHE_P7(T, ...) T a7, TRANCHE_P6(__VA_ARGS__)
#define TRANCHE_P8(T, ...) T a8, TRANCHE_P7(__VA_ARGS__)
#define TRANCHE_P9(T, ...) T a9, TRANCHE_P8(__VA_ARGS__)
#define TRANCHE_P10(T, ...) T a10, TRANCHE_P9(__VA_ARGS__)
#define TRANCHE_P11(T, ...) T a11, TRANCHE_P10(__VA_ARGS__)

#define TRANCHE_A0
#define TRANCHE_A1 a1
#define TRANCHE_A2 a2, TRANCHE_A1
#define TRANCHE_A3 a3, TRANCHE_A2
#define TRANCHE_A4 a4, TRANCHE_A3
#define TRANCHE_A5 a5, TRANCHE_A4
#define TRANCHE_A6 a6, TRANCHE_A5
#define TRANCHE_A7 a7, TRANCHE_A6
#define TRANCHE_A8 a8, TRANCHE_A7
#define TRANCHE_A9 a9, TRANCHE_A8
#define TRANCHE_A10 a10, TRANCHE_A9
#define TRANCHE_A11 a11, TRANCHE_A10
// NOLINTEND(bugprone-macro-parentheses)
