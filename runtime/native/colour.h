/* What the loop remembers of colours. Both structs start as zeros. */
#ifndef SAYTRACK_COLOUR_H
#define SAYTRACK_COLOUR_H

enum { COLOUR_BANDS = 2, COLOUR_BINS = ST_FEATURES - 1 };

typedef struct {
    float weight; /* above 0 once the track has been seen in an image */
    float bins[COLOUR_BANDS][COLOUR_BINS];
} track_colour;

typedef struct {
    float unused;
} scene_colour;

void record_colours(st_loop *loop);
void write_colour(const track_colour *colour, float (*rows)[ST_FEATURES]); /* they hold zeros */

#endif
