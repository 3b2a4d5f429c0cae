/* What the C test programs share: a check that stays on in every build, and seeded numbers. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(1); \
    } while (0)

static uint64_t random_state = 1;

static inline int below(int limit) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (int)((random_state >> 33) % (uint64_t)limit);
}

static inline float between(float low, float high) {
    return low + (high - low) * below(1 << 20) / (1 << 20);
}
