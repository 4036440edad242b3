/* The running summary of rows: count, means and centred cross-products. */
#ifndef ONESCAN_SUMMARY_H
#define ONESCAN_SUMMARY_H

#define MOST_COLUMNS 5000

/*
 * Outside the aggregate, a summary of d columns is these doubles, in order:
 *
 *   FORMAT, d, rows used, rows dropped, total weight, rows that lack a weight,
 *   d counts of missing values, d origins, d offsets, and the upper triangle of the scatter by rows.
 *
 * A mean is origin + offset, kept in two parts so that a huge mean costs no digits.
 */
#define FORMAT 1
#define HEADER 6
#define PACKED_LENGTH(d) (HEADER + 3 * (Size) (d) + (Size) (d) * ((d) + 1) / 2)

typedef struct Summary
{
	int			columns;
	int			stride;			/* columns, padded with zeros for the kernel */
	int			pending;		/* rows in block, not yet in weight, offset and scatter */
	double		used;
	double		dropped;
	double		weight;
	double		missing_weights;
	double	   *missing;
	double	   *origin;
	double	   *offset;
	double	   *scatter;		/* stride x stride; only the upper triangle has meaning */
	double	   *block;			/* pending rows, less origin */
	double	   *block_weights;
} Summary;

/* Where to write a row's values, before summary_add_row. */
static inline double *
summary_next_row(Summary *summary)
{
	return summary->block + summary->pending * (Size) summary->stride;
}

extern Summary *summary_new(MemoryContext context, int columns);
extern void summary_add_row(Summary *summary, double weight);
extern void summary_merge(Summary *summary, Summary *other);
extern void summary_pack(Summary *summary, double *packed);
extern Summary *summary_unpack(const double *packed, Size length);

#endif
