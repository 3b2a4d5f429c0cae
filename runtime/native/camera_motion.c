/* The camera's motion between two small images, as a shift, a turn and a zoom.
 *
 * Background corners are followed by pyramidal Lucas-Kanade flow. A camera that drives forward
 * gives each depth its own zoom, so no model fits most points and a consensus search jumps between
 * depths from frame to frame. Medians stay steady. */
#include "internal.h"

enum {
    RADIUS = 4,
    SIDE = 2 * RADIUS + 1,
    WINDOW = SIDE * SIDE,
    BORDER = SIDE + 2,
    ITERATIONS = 8,
    CELL = 24,
    MAX_POINTS = SMALL_PIXELS / (CELL * CELL),
    LEAST_POINTS = 8,
    CUT_POINTS = 20
};
static const float LEAST_CORNER = 3; /* mean squared gradient along the weaker direction */
static const float MOST_MISMATCH =
    0.35f; /* share of a patch's variance left over after the match */
static const float CUT_SHARE = 0.12f, CUT_CORRELATION = 0.5f, BLANK_VARIANCE = 16;

typedef struct {
    const float *pixels;
    int width, height;
} plane;

typedef struct {
    float x, y;
} point;

static plane level_of(const pyramid *grey, int level) {
    plane image = {grey->levels, grey->width, grey->height};
    for (; level > 0; level--)
        image =
            (plane){image.pixels + image.width * image.height, image.width / 2, image.height / 2};
    return image;
}

void build_pyramid(pyramid *grey, const small_image *image) {
    bool usable = lesser(image->width, image->height) >= 2 << PYRAMID_LEVELS;
    grey->width = usable ? image->width : 0;
    grey->height = usable ? image->height : 0;
    float *out = grey->levels;
    for (const uint8_t *rgb = image->rgb; out < grey->levels + grey->width * grey->height; rgb += 3)
        *out++ = (rgb[0] + 2 * rgb[1] + rgb[2]) / 4.0f;
    for (int level = 0; level + 1 < PYRAMID_LEVELS; level++) {
        plane fine = level_of(grey, level);
        for (int y = 0; y + 1 < fine.height; y += 2) {
            const float *top = fine.pixels + y * fine.width, *bottom = top + fine.width;
            for (int x = 0; x + 1 < fine.width; x += 2)
                *out++ = (top[x] + top[x + 1] + bottom[x] + bottom[x + 1]) / 4;
        }
    }
}

/* A bilinear square around `centre`; beyond the border the edge pixels repeat. */
static void read_patch(plane image, point centre, int side, float *patch) {
    float left = floorf(centre.x), top = floorf(centre.y), across = centre.x - left,
          down = centre.y - top;
    int columns[BORDER + 1], rows[BORDER + 1];
    for (int at = 0; at <= side; at++) {
        columns[at] = (int)clamp(left + at - side / 2, 0, image.width - 1);
        rows[at] = (int)clamp(top + at - side / 2, 0, image.height - 1) * image.width;
    }
    for (int y = 0; y < side; y++) {
        const float *upper = image.pixels + rows[y], *lower = image.pixels + rows[y + 1];
        float blended[BORDER + 1];
        for (int x = 0; x <= side; x++)
            blended[x] = upper[columns[x]] + down * (lower[columns[x]] - upper[columns[x]]);
        for (int x = 0; x < side; x++)
            *patch++ = blended[x] + across * (blended[x + 1] - blended[x]);
    }
}

/* A patch and its gradients, each less its mean so that a change of exposure does not matter. */
typedef struct {
    float value[WINDOW], dx[WINDOW], dy[WINDOW];
    float xx, xy, yy, energy;
} template;

static void remove_mean(float *patch) {
    float mean = 0;
    for (int at = 0; at < WINDOW; at++) mean += patch[at];
    for (int at = 0; at < WINDOW; at++) patch[at] -= mean / WINDOW;
}

static void read_template(plane image, point centre, template *out) {
    float patch[BORDER * BORDER];
    read_patch(image, centre, BORDER, patch);
    for (int y = 0; y < SIDE; y++) {
        for (int x = 0; x < SIDE; x++) {
            const float *pixel = patch + (y + 1) * BORDER + x + 1;
            out->value[y * SIDE + x] = *pixel;
            out->dx[y * SIDE + x] = (pixel[1] - pixel[-1]) / 2;
            out->dy[y * SIDE + x] = (pixel[BORDER] - pixel[-BORDER]) / 2;
        }
    }
    remove_mean(out->value), remove_mean(out->dx), remove_mean(out->dy);
    out->xx = out->xy = out->yy = out->energy = 0;
    for (int at = 0; at < WINDOW; at++) {
        out->xx += out->dx[at] * out->dx[at];
        out->xy += out->dx[at] * out->dy[at];
        out->yy += out->dy[at] * out->dy[at];
        out->energy += out->value[at] * out->value[at];
    }
}

static float corner_strength(const template *patch) {
    return (patch->xx + patch->yy - hypotf(patch->xx - patch->yy, 2 * patch->xy)) / (2 * WINDOW);
}

/* Follows a corner from coarse to fine. Says whether the patch was found. */
static bool follow(const pyramid *before, const pyramid *now, point from, point *to) {
    point shift = {0, 0};
    float mismatch = INFINITY;
    for (int level = PYRAMID_LEVELS - 1; level >= 0; level--) {
        float scale = 1.0f / (1 << level), seen[WINDOW];
        point centre = {(from.x + 0.5f) * scale - 0.5f, (from.y + 0.5f) * scale - 0.5f};
        template patch;
        read_template(level_of(before, level), centre, &patch);
        shift = (point){2 * shift.x, 2 * shift.y};
        if (corner_strength(&patch) < LEAST_CORNER / 8) continue;
        float determinant = patch.xx * patch.yy - patch.xy * patch.xy;
        for (int iteration = 0; iteration < ITERATIONS; iteration++) {
            read_patch(level_of(now, level), (point){centre.x + shift.x, centre.y + shift.y}, SIDE,
                       seen);
            remove_mean(seen);
            float along_x = 0, along_y = 0, squares = 0;
            for (int at = 0; at < WINDOW; at++) {
                float error = patch.value[at] - seen[at];
                along_x += error * patch.dx[at], along_y += error * patch.dy[at],
                    squares += error * error;
            }
            mismatch = squares / patch.energy;
            point step = {(patch.yy * along_x - patch.xy * along_y) / determinant,
                          (patch.xx * along_y - patch.xy * along_x) / determinant};
            shift = (point){shift.x + clamp(step.x, -RADIUS, RADIUS),
                            shift.y + clamp(step.y, -RADIUS, RADIUS)};
            if (fabsf(step.x) + fabsf(step.y) < (level ? 0.1f : 0.02f)) break;
        }
    }
    *to = (point){from.x + shift.x, from.y + shift.y};
    return mismatch < MOST_MISMATCH && to->x >= 0 && to->y >= 0 && to->x < now->width &&
           to->y < now->height;
}

/* The best of four places in a cell that no track covered. */
static bool find_corner(const pyramid *grey, const small_image *image, int left, int top,
                        point *corner) {
    float best = LEAST_CORNER;
    for (int place = 0; place < 4; place++) {
        int x = left + CELL / 4 + place % 2 * CELL / 2, y = top + CELL / 4 + place / 2 * CELL / 2;
        if (image->owners[owner_index(image, x, y)] >= 0) continue;
        template patch;
        read_template(level_of(grey, 0), (point){x, y}, &patch);
        if (corner_strength(&patch) > best) best = corner_strength(&patch), *corner = (point){x, y};
    }
    return best > LEAST_CORNER;
}

/* Two pictures with nothing in common. A blank frame is a fault of the camera, and no cut. */
static bool unrelated(const pyramid *before, const pyramid *now) {
    plane a = level_of(before, PYRAMID_LEVELS - 1), b = level_of(now, PYRAMID_LEVELS - 1);
    double count = a.width * a.height, sum_a = 0, sum_b = 0, aa = 0, bb = 0, ab = 0;
    for (int at = 0; at < count; at++) {
        double x = a.pixels[at], y = b.pixels[at];
        sum_a += x, sum_b += y, aa += x * x, bb += y * y, ab += x * y;
    }
    aa -= sum_a * sum_a / count, bb -= sum_b * sum_b / count, ab -= sum_a * sum_b / count;
    return bb > BLANK_VARIANCE * count && ab < CUT_CORRELATION * sqrt(fmax(aa, 0) * bb);
}

static bool fit_similarity(const point *from, const point *to, int count, float *affine) {
    keyed first[2 * MAX_POINTS], second[2 * MAX_POINTS];
    for (int pair = 0; pair < 2 * count; pair++) {
        int a = pair / 2, b = (a + count / (2 + pair % 2)) % count;
        point was = {from[b].x - from[a].x, from[b].y - from[a].y},
              is = {to[b].x - to[a].x, to[b].y - to[a].y};
        float length = was.x * was.x + was.y * was.y;
        first[pair].key = (was.x * is.x + was.y * is.y) / length;
        second[pair].key = (was.x * is.y - was.y * is.x) / length;
    }
    float cosine = median(first, 2 * count),
          sine = median(second, 2 * count); /* both times the zoom */
    for (int at = 0; at < count; at++) {
        first[at].key = to[at].x - cosine * from[at].x + sine * from[at].y;
        second[at].key = to[at].y - sine * from[at].x - cosine * from[at].y;
    }
    memcpy(affine,
           (float[]){cosine, -sine, median(first, count), sine, cosine, median(second, count)},
           6 * sizeof *affine);
    return cosine > 0.5f && cosine < 2;
}

/* `image` still holds the owners of the frame before. The answer is in small-image pixels. */
camera_state measure_camera_motion(const pyramid *before, const pyramid *now,
                                   const small_image *image, float *affine) {
    if (!before->width || before->width != now->width || before->height != now->height)
        return CAMERA_UNKNOWN;
    point from[MAX_POINTS], to[MAX_POINTS];
    int corners = 0, found = 0;
    for (int top = now->height % CELL / 2; top + CELL <= now->height; top += CELL) {
        for (int left = now->width % CELL / 2; left + CELL <= now->width; left += CELL) {
            if (!find_corner(before, image, left, top, &from[found])) continue;
            corners++;
            found += follow(before, now, from[found], &to[found]);
        }
    }
    bool lost = found < LEAST_POINTS || found < CUT_SHARE * corners;
    if (lost) return corners >= CUT_POINTS && unrelated(before, now) ? CAMERA_CUT : CAMERA_UNKNOWN;
    return fit_similarity(from, to, found, affine) ? CAMERA_KNOWN : CAMERA_UNKNOWN;
}
