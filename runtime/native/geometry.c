/* Sorting, medians and overlap. The C library's qsort may allocate, so it is not used. */
#include "internal.h"

void sort_keyed(keyed *items, int count) {
    static const int gaps[] = {1750, 701, 301, 132, 57, 23, 10, 4, 1}; /* Ciura's, for Shell sort */
    for (size_t pass = 0; pass < sizeof gaps / sizeof *gaps; pass++) {
        int gap = gaps[pass];
        for (int next = gap; next < count; next++) {
            keyed item = items[next];
            int at = next;
            for (; at >= gap && items[at - gap].key > item.key; at -= gap)
                items[at] = items[at - gap];
            items[at] = item;
        }
    }
}

float median(keyed *items, int count) {
    sort_keyed(items, count);
    return (items[(count - 1) / 2].key + items[count / 2].key) / 2;
}

float box_iou(const float *a, const float *b) {
    float width = lesser(a[2], b[2]) - greater(a[0], b[0]);
    float height = lesser(a[3], b[3]) - greater(a[1], b[1]);
    if (width <= 0 || height <= 0) return 0;
    float shared = width * height;
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared);
}
