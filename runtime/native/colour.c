/* Each track's colour: soft histograms of an upper and a lower band of its box, averaged over time.
 * Bins are 7 greys from black to white, then 12 hues dark and 12 hues bright. */
#include "internal.h"

enum { GREYS = 7, HUES = 12, COLUMNS = 10, ROWS = 7 };
_Static_assert(GREYS + 2 * HUES == COLOUR_BINS, "the bins fill a token");

static const float BAND_TOP[COLOUR_BANDS] = {0.17f, 0.5f}, BAND_HEIGHT = 0.33f, SIDE_MARGIN = 0.17f;
static const float HIDDEN_WEIGHT = 0.1f; /* not 0: a bag is always inside its owner's box */
static const float MEMORY_SECONDS = 2;

static void add_pixel(float *bins, const uint8_t *rgb, float weight) {
    float red = rgb[0], green = rgb[1], blue = rgb[2];
    float high = greater(red, greater(green, blue)), low = lesser(red, lesser(green, blue)),
          chroma = high - low;
    float coloured = weight * clamp((chroma / (high + 25) - 0.1f) / 0.4f, 0, 1);
    coloured *=
        clamp((high - 16) / 24, 0, 1); /* the hue of near-black is the camera's, not the paint's */

    /* Black paint and white paint in deep shade are both dark, so the dark bins are the finer. */
    float grey = sqrtf((high + low) / 2 / 256) * (GREYS - 1);
    int bin = (int)grey;
    bins[bin] += (weight - coloured) * (bin + 1 - grey);
    bins[bin + 1] += (weight - coloured) * (grey - bin);
    if (coloured == 0) return;

    float sixths = high == red     ? 6 + (green - blue) / chroma
                   : high == green ? 2 + (blue - red) / chroma
                                   : 4 + (red - green) / chroma;
    float hue = sixths * HUES / 6, bright = clamp((high - 50) / 150, 0, 1);
    bin = (int)hue;
    for (int next = 0; next < 2; next++) {
        float share = coloured * (next ? hue - bin : bin + 1 - hue);
        bins[GREYS + (bin + next) % HUES] += share * (1 - bright);
        bins[GREYS + HUES + (bin + next) % HUES] += share * bright;
    }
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

static void record_colour(st_loop *loop, int index, const float *box) {
    const small_image *image = &loop->small;
    track *subject = loop->reported[index];
    float width = box[2] - box[0], height = box[3] - box[1];
    float bins[COLOUR_BANDS][COLOUR_BINS] = {{0}}, totals[COLOUR_BANDS] = {0};
    for (int band = 0; band < COLOUR_BANDS; band++) {
        for (int row = 0; row < ROWS; row++) {
            int y = (int)(box[1] + height * (BAND_TOP[band] + BAND_HEIGHT * (row + 0.5f) / ROWS));
            for (int column = 0; column < COLUMNS; column++) {
                int x = (int)(box[0] + width * (SIDE_MARGIN +
                                                (1 - 2 * SIDE_MARGIN) * (column + 0.5f) / COLUMNS));
                float weight = image->owners[owner_index(image, x, y)] == index ? 1 : HIDDEN_WEIGHT;
                add_pixel(bins[band], image->rgb + 3 * (y * image->width + x), weight);
                totals[band] += weight;
            }
        }
    }
    /* A large, clear view outweighs a small or hidden one. */
    float view = (totals[0] + totals[1]) * greater(sqrtf(width * height), 1);
    subject->colour.weight = subject->colour.weight * expf(-loop->elapsed / MEMORY_SECONDS) + view;
    float share = view / subject->colour.weight;
    for (int band = 0; band < COLOUR_BANDS; band++)
        for (int bin = 0; bin < COLOUR_BINS; bin++)
            subject->colour.bins[band][bin] +=
                share * (bins[band][bin] / totals[band] - subject->colour.bins[band][bin]);
}

void record_colours(st_loop *loop) {
    paint_owners(loop);
    for (int index = 0; index < loop->result.count; index++) {
        float box[4];
        if (loop->rows[index].detection_index >= 0 && visible_box(loop, index, box))
            record_colour(loop, index, box);
    }
}

void write_colour(const track_colour *colour, float (*rows)[ST_FEATURES]) {
    for (int band = 0; band < COLOUR_BANDS && colour->weight > 0; band++) {
        rows[band][0] = 1;
        for (int bin = 0; bin < COLOUR_BINS; bin++)
            rows[band][1 + bin] = 3 * sqrtf(greater(colour->bins[band][bin], 0));
    }
}
