/* Each track's colour: soft histograms of five bands of its box, and the light that they were seen
 * in, averaged over time. A pixel counts for less near the box's sides, under a nearer box, or when
 * it looks like the background beside it. Trained weights depend on every line of this file. */
#include "internal.h"

enum { COLUMNS = 8, ROWS = 4, BESIDE = 4, GROUND = 6, SCENE_GRID = 14, FIRST_FEATURE = 1 };
_Static_assert(COLOUR_BANDS *BAND_FEATURES + VIEW_FEATURES ==
                   (ST_TRACK_TOKENS - TOKEN_COLOUR) * (ST_FEATURES - FIRST_FEATURE),
               "the features fill the colour rows");

/* On someone standing: head, chest, belly, thighs and shins. */
static const float BAND_EDGES[COLOUR_BANDS + 1] = {0.04f, 0.18f, 0.34f, 0.5f, 0.7f, 0.94f};
static const float SIDE_MARGIN = 0.1f, BESIDE_OFFSETS[BESIDE] = {-0.2f, -0.06f, 1.06f, 1.2f};
static const float HIDDEN_WEIGHT = 0.15f; /* not 0: a bag is always inside its owner's box */
static const float BACKGROUND_WEIGHT = 0.08f, CUT_WEIGHT = 0.3f;
static const float MEMORY_SECONDS = 2;

typedef struct {
    float red, green, blue;
} pixel;

static pixel pixel_at(const small_image *image, float x, float y) {
    int column = (int)clamp(x, 0, image->width - 1), row = (int)clamp(y, 0, image->height - 1);
    const uint8_t *rgb = image->rgb + 3 * (row * image->width + column);
    return (pixel){rgb[0], rgb[1], rgb[2]};
}

static float highest(pixel p) { return greater(p.red, greater(p.green, p.blue)); }
static float lowest(pixel p) { return lesser(p.red, lesser(p.green, p.blue)); }
static float ramp(float value, float from, float to) {
    return clamp((value - from) * (1 / (to - from)), 0, 1);
}

/* From 0 to 1. Black paint and white paint in deep shade are both dark, so the dark end is finer.
 */
static float lightness_of(pixel p) { return sqrtf((highest(p) + lowest(p)) * (0.5f / 255)); }

/* The hue of near-black is the camera's, not the paint's, so dark pixels have less. */
static float per_brightness(pixel p) { return 1 / (highest(p) + 40); }
static float saturation_of(pixel p) { return (highest(p) - lowest(p)) * per_brightness(p); }
static float warmth_of(pixel p) { return (p.red - p.blue) * per_brightness(p); }
static float greenness_of(pixel p) { return (p.green - (p.red + p.blue) / 2) * per_brightness(p); }

/* In sixths of a turn from red, of a pixel that is not grey. */
static float hue_of(pixel p) {
    float high = highest(p), per_chroma = 1 / (high - lowest(p));
    return high == p.red     ? (p.green < p.blue ? 6 : 0) + (p.green - p.blue) * per_chroma
           : high == p.green ? 2 + (p.blue - p.red) * per_chroma
                             : 4 + (p.red - p.green) * per_chroma;
}

/* Shares `weight` between the two bins around `place`. */
static void spread(float *bins, int count, float place, float weight) {
    int bin = (int)place;
    bins[bin % count] += weight * (bin + 1 - place);
    bins[(bin + 1) % count] += weight * (place - bin);
}

static void add_pixel(float *band, pixel p, float weight) {
    float lightness = lightness_of(p), saturation = saturation_of(p);
    float coloured = weight * ramp(saturation, 0.08f, 0.3f), grey = weight - coloured;
    spread(band + BAND_GREYS, GREYS, ramp(lightness, 0.15f, 0.97f) * (GREYS - 1), grey);
    band[BAND_WARMTH] += grey * warmth_of(p);
    band[BAND_GREENNESS] += grey * greenness_of(p);
    if (coloured == 0) return;

    float hue = hue_of(p);
    float skin =
        coloured * ramp(hue, 0.03f, 0.18f) * ramp(hue, 0.7f, 0.5f) * ramp(saturation, 0.6f, 0.45f);
    band[BAND_SKIN] += skin;
    coloured -= skin;
    /* The bins are red, orange, yellow, green, cyan, blue, violet and magenta. */
    spread(band + BAND_HUES, HUES, hue + lesser(hue, 1) + ramp(hue, 3, 5), coloured);
    band[BAND_HUE_LIGHTNESS] += coloured * lightness;
    band[BAND_HUE_SATURATION] += coloured * saturation;
}

/* The light's colour is that of the bright pixels that are nearest to grey. */
static void measure_scene(const small_image *image, scene_colour *scene) {
    float sums[SCENE_FEATURES] = {0}, neutral = 0, black_level = 255;
    float share = 1.0f / (SCENE_GRID * SCENE_GRID);
    for (int row = 0; row < SCENE_GRID; row++)
        for (int column = 0; column < SCENE_GRID; column++) {
            pixel p = pixel_at(image, image->width * (column + 0.25f + row % 2 * 0.5f) / SCENE_GRID,
                               image->height * (row + 0.5f) / SCENE_GRID);
            float lightness = lightness_of(p), saturation = saturation_of(p);
            float vivid = 25 * saturation * saturation;
            float weight = (lightness * lightness + 1e-3f) / (1 + vivid * vivid);
            sums[SCENE_LIGHTNESS] += share * lightness;
            sums[SCENE_SHADOWS] += share * ramp(lightness, 0.45f, 0.2f);
            sums[SCENE_HIGHLIGHTS] += share * ramp(lightness, 0.8f, 1);
            sums[SCENE_SATURATION] += share * saturation;
            sums[SCENE_WARMTH] += weight * warmth_of(p);
            sums[SCENE_GREENNESS] += weight * greenness_of(p);
            neutral += weight;
            black_level = lesser(black_level, (highest(p) + lowest(p)) / 2);
        }
    float *features = scene->features;
    features[SCENE_LIGHTNESS] = 6 * sums[SCENE_LIGHTNESS] - 4;
    features[SCENE_BLACK_LEVEL] = 1.5f * logf(4 + black_level) - 4.5f;
    features[SCENE_SHADOWS] = 3 * sums[SCENE_SHADOWS];
    features[SCENE_HIGHLIGHTS] = 2 * sqrtf(sums[SCENE_HIGHLIGHTS]);
    features[SCENE_SATURATION] = 3 * sqrtf(sums[SCENE_SATURATION]) - 1;
    features[SCENE_WARMTH] = 6 * sums[SCENE_WARMTH] / neutral;
    features[SCENE_GREENNESS] = 6 * sums[SCENE_GREENNESS] / neutral;
}

/* The part of a reported box that is in view, in the small image's pixels. */
static bool visible_box(const st_loop *loop, int index, float *box) {
    for (int corner = 0; corner < 4; corner++) {
        float side = corner % 2 ? loop->small.height : loop->small.width;
        float scale = side / (corner % 2 ? loop->height : loop->width);
        box[corner] = clamp(loop->rows[index].box[corner] * scale, 0, side - 0.01f);
    }
    return box[0] < box[2] && box[1] < box[3];
}

/* Paints far to near. On a ground plane, the box that reaches lower is nearer. */
static void paint_owners(st_loop *loop) {
    small_image *image = &loop->small;
    int count = loop->result.count;
    memset(image->owners, -1,
           (owner_index(image, image->width - 1, image->height - 1) + 1) * sizeof *image->owners);
    for (int index = 0; index < count; index++)
        loop->order[index] = (keyed){loop->rows[index].box[3], index};
    sort_keyed(loop->order, count);
    for (int rank = 0; rank < count; rank++) {
        int index = loop->order[rank].index;
        float box[4];
        if (!visible_box(loop, index, box)) continue;
        for (int y = (int)box[1] / OWNER_CELL * OWNER_CELL; y <= (int)box[3]; y += OWNER_CELL)
            for (int at = owner_index(image, (int)box[0], y);
                 at <= owner_index(image, (int)box[2], y); at++)
                image->owners[at] = (int16_t)index;
    }
}

/* From 0, for the same colour as one of `beside`, to 1. */
static float distinctness(pixel p, const pixel *beside, int count) {
    float least = 3 * 255;
    for (int at = 0; at < count; at++)
        least = lesser(least, fabsf(p.red - beside[at].red) + fabsf(p.green - beside[at].green) +
                                  fabsf(p.blue - beside[at].blue));
    return ramp(least * per_brightness(p), 0.2f, 0.9f);
}

/* Fills `features`, which hold zeros, and returns the mean lightness beside the band. */
static float measure_band(const st_loop *loop, int index, const float *box, int band,
                          float *features) {
    const small_image *image = &loop->small;
    float width = box[2] - box[0], top = BAND_EDGES[band],
          step = (BAND_EDGES[band + 1] - top) / ROWS;
    float all = 0, visible = 0, counted = 0, around = 0;
    for (int row = 0; row < ROWS; row++) {
        float y = box[1] + (box[3] - box[1]) * (top + step * (row + 0.5f));
        pixel beside[BESIDE];
        int sides = 0;
        for (int at = 0; at < BESIDE; at++) {
            float x = box[0] + width * BESIDE_OFFSETS[at] + copysignf(0.5f, BESIDE_OFFSETS[at]);
            beside[sides] = pixel_at(image, x, y);
            around += lightness_of(beside[sides]);
            sides += x >= 0 && x < image->width;
        }
        for (int column = 0; column < COLUMNS; column++) {
            /* Rows are staggered, so that no upright stripe is missed or met every time. */
            float across =
                SIDE_MARGIN + (1 - 2 * SIDE_MARGIN) * (column + (row + 0.5f) / ROWS) / COLUMNS;
            float x = box[0] + width * across;
            pixel p = pixel_at(image, x, y);
            float weight = across * (1 - across);
            all += weight;
            if (image->owners[owner_index(image, (int)x, (int)y)] != index) weight *= HIDDEN_WEIGHT;
            visible += weight;
            weight *= BACKGROUND_WEIGHT + (1 - BACKGROUND_WEIGHT) * distinctness(p, beside, sides);
            counted += weight;
            add_pixel(features, p, weight);
        }
    }
    for (int at = 0; at < BAND_DISTINCT; at++) features[at] *= 1 / counted;
    features[BAND_DISTINCT] = counted / visible;
    features[BAND_VISIBLE] = visible / all;
    return around / (ROWS * BESIDE);
}

/* The ground under a box tells sun from shade. `beside` is the mean lightness at its sides. */
static void measure_view(const st_loop *loop, const float *box, float beside, float *view) {
    const small_image *image = &loop->small;
    float width = box[2] - box[0], height = box[3] - box[1], darkest = 1, brightest = 0;
    float border = 0.01f * greater(image->width, image->height);
    for (int at = 0; at < GROUND; at++) {
        float ground =
            lightness_of(pixel_at(image, box[0] + width * (1.3f * at / (GROUND - 1) - 0.15f),
                                  box[3] + 1 + height * (at % 2 ? 0.08f : 0.2f)));
        darkest = lesser(darkest, ground), brightest = greater(brightest, ground);
    }
    memcpy(view, loop->scene_colour.features, sizeof loop->scene_colour.features);
    view[VIEW_SHAPE] = 2 * logf(clamp(height / width, 0.2f, 5));
    view[VIEW_SIZE] = logf(clamp(sqrtf(width * height), 3, 40) / 16);
    view[VIEW_CUT_BELOW] = box[3] > image->height - border;
    view[VIEW_CUT_ELSEWHERE] = lesser(lesser(box[0], box[1]), image->width - box[2]) < border;
    view[VIEW_BESIDE] = 4 * beside - 2.5f;
    view[VIEW_GROUND_DARKEST] = 4 * darkest - 2.5f;
    view[VIEW_GROUND_BRIGHTEST] = 4 * brightest - 2.5f;
}

static void add_to_mean(float *mean, float *total, const float *values, int count, float weight,
                        float kept) {
    *total = *total * kept + weight;
    for (int at = 0; at < count; at++) mean[at] += weight / *total * (values[at] - mean[at]);
}

/* A large, whole view outweighs a small, hidden or cut one. */
static void record_colour(st_loop *loop, int index, const float *box, float kept) {
    track_colour *colour = &loop->reported[index]->colour;
    float bands[COLOUR_BANDS][BAND_FEATURES] = {{0}}, beside = 0, view[VIEW_FEATURES];
    for (int band = 0; band < COLOUR_BANDS; band++)
        beside += measure_band(loop, index, box, band, bands[band]) / COLOUR_BANDS;
    measure_view(loop, box, beside, view);
    float weight = clamp(sqrtf((box[2] - box[0]) * (box[3] - box[1])), 1, 30), clear = 0;
    if (view[VIEW_CUT_BELOW] + view[VIEW_CUT_ELSEWHERE] > 0) weight *= CUT_WEIGHT;
    for (int band = 0; band < COLOUR_BANDS; band++) {
        float seen = weight * bands[band][BAND_VISIBLE];
        add_to_mean(colour->bands[band], &colour->band_weights[band], bands[band], BAND_FEATURES,
                    seen, kept);
        clear += seen / COLOUR_BANDS;
    }
    add_to_mean(colour->view, &colour->weight, view, VIEW_FEATURES, clear, kept);
}

void record_colours(st_loop *loop) {
    paint_owners(loop);
    if (loop->result.count) measure_scene(&loop->small, &loop->scene_colour);
    float kept = expf(-loop->elapsed / MEMORY_SECONDS);
    for (int index = 0; index < loop->result.count; index++) {
        float box[4];
        if (loop->rows[index].detection_index >= 0 && visible_box(loop, index, box))
            record_colour(loop, index, box, kept);
    }
}

static float sum_of(const float *values, int count) {
    float sum = 0;
    for (int at = 0; at < count; at++) sum += values[at];
    return sum;
}

/* Scales a band's means to about 1. Those over few pixels shrink towards 0. */
static void write_band(const float *band, float *features) {
    float grey = sum_of(band + BAND_GREYS, GREYS), hued = sum_of(band + BAND_HUES, HUES);
    for (int at = 0; at < BAND_SHARES; at++) features[at] = 3 * sqrtf(band[at] + 0.01f) - 0.3f;
    features[BAND_HUE_LIGHTNESS] = 6 * (band[BAND_HUE_LIGHTNESS] - 0.55f * hued) / (hued + 0.1f);
    features[BAND_HUE_SATURATION] = 6 * (band[BAND_HUE_SATURATION] - 0.3f * hued) / (hued + 0.1f);
    features[BAND_WARMTH] = 12 * band[BAND_WARMTH] / (grey + 0.1f);
    features[BAND_GREENNESS] = 12 * band[BAND_GREENNESS] / (grey + 0.1f);
    features[BAND_DISTINCT] = 4 * band[BAND_DISTINCT] - 3;
    features[BAND_VISIBLE] = 2 - 2 * band[BAND_VISIBLE];
}

/* The bands and then the view run on through the rows, after each row's mark of presence. */
void write_colour(const track_colour *colour, float (*rows)[ST_FEATURES]) {
    if (colour->weight == 0) return;
    enum { ROW = ST_FEATURES - FIRST_FEATURE };
    float features[COLOUR_BANDS * BAND_FEATURES + VIEW_FEATURES];
    for (int band = 0; band < COLOUR_BANDS; band++)
        write_band(colour->bands[band], features + band * BAND_FEATURES);
    memcpy(features + COLOUR_BANDS * BAND_FEATURES, colour->view, sizeof colour->view);
    for (int row = 0; row < ST_TRACK_TOKENS - TOKEN_COLOUR; row++) {
        rows[row][0] = 1;
        memcpy(rows[row] + FIRST_FEATURE, features + row * ROW, ROW * sizeof *features);
    }
}
