// IEEE half precision in software, because GCC has _Float16 on x86 only from version 12.
#pragma once

#include <math.h>
#include <stdint.h>

struct __half {
    uint16_t bits;

    __half() = default;

    explicit __half(float value) {
        const float size = fabsf(value);
        int magnitude = isnan(value) ? 0x7e00 : 0x7c00;
        if (size < 65520.0f) {
            const int exponent = size < 0x1p-14f ? -14 : ilogbf(size);
            // Rounds ties to even; a mantissa that rounds up carries into the exponent.
            magnitude = ((exponent + 14) << 10) + int(nearbyintf(ldexpf(size, 10 - exponent)));
        }
        bits = uint16_t(magnitude | (signbit(value) ? 0x8000 : 0));
    }

    explicit operator float() const {
        const int exponent = bits >> 10 & 31, mantissa = bits & 1023;
        const float size = exponent == 31  ? (mantissa ? NAN : INFINITY)
                           : exponent == 0 ? ldexpf(float(mantissa), -24)
                                           : ldexpf(float(mantissa + 1024), exponent - 25);
        return bits & 0x8000 ? -size : size;
    }
};
