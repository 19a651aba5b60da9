#include <cmath>

// glibc 2.35 gave its hypotf a new version. With our own, the wheel's viewer also starts on 2.34, which RHEL 9 has.
extern "C" float hypotf(float x, float y) noexcept {
    return static_cast<float>(std::sqrt(double{x} * x + double{y} * y));
}
