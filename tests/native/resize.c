/* Resizes seeded images of awkward sizes and writes the pixels out, so that the vector builds can
 * be compared with the plain one. Buffers are exact, which lets the address sanitizer see any
 * overrun. */
#include "check.h"
#include "saytrack.h"

int main(void) {
    static const int extremes[][4] = {{ST_MAX_SIDE, 2, 1, 1},
                                      {2, ST_MAX_SIDE, 1, 1},
                                      {1, 1, ST_MAX_SIDE, 2},
                                      {ST_MAX_SIDE, 1, ST_MAX_SIDE - 1, 1}};
    st_loop *loop = st_create(NULL);
    for (int trial = 0; trial < 80; trial++) {
        const int *size =
            trial < 4 ? extremes[trial]
                      : (int[]){1 + below(150), 1 + below(40), 1 + below(90), 1 + below(30)};
        st_pixel_format format = (st_pixel_format)(trial % 4);
        int row = size[0] * (format < ST_BGRX ? 3 : 4), stride = row + below(9);
        size_t bytes = (size_t)stride * (size[1] - 1) + row,
               out_bytes = (size_t)3 * size[2] * size[3];
        uint8_t *pixels = malloc(bytes), *rgb = malloc(out_bytes);
        for (size_t at = 0; at < bytes; at++) pixels[at] = (uint8_t)(trial % 7 ? below(256) : 255);
        CHECK(st_resize(loop, &(st_image){pixels, size[0], size[1], stride, format}, rgb, size[2],
                        size[3]) == ST_OK);
        for (size_t at = 0; at < out_bytes && trial % 7 == 0; at++) CHECK(rgb[at] == 255);
        fwrite(rgb, 1, out_bytes, stdout);
        free(pixels), free(rgb);
    }
    st_destroy(loop);
}
