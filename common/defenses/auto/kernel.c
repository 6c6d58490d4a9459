/* The passes of passes.py for float32, each in one sweep over the memory. This is optional: without
 * a compiler the NumPy loops there do the same, and a test holds these to them. */

#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

enum {
    LANES = 8,   /* Floats in a vector register. */
    WIDTH = 512, /* Columns in a block, which is multiplied while it is in the cache. */
    PITCH = WIDTH + 2 * LANES, /* So that the rows of a block don't compete for one cache set. */
    TALL = 4, WIDE = 2,        /* A tile of products: its sums and factors fit in 16 registers. */
    ORIGINS = 3,
};

typedef float vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
#define INLINE static inline __attribute__((always_inline))
#define AT(pointer) (*(vector *)(pointer))
#define TOTAL(s) (((s[0] + s[4]) + (s[1] + s[5])) + ((s[2] + s[6]) + (s[3] + s[7])))

/* NAME_fastest is NAME, with the widest instructions that this processor has. */
#ifdef __x86_64__
#define FASTEST(name, Job) \
    __attribute__((target("avx2,fma"))) static void name##_avx2(const Job *j) { name(j); } \
    static void name##_fastest(const Job *j) { \
        __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? name##_avx2(j) : name(j); \
    }
#else
#define FASTEST(name, Job) static void name##_fastest(const Job *j) { name(j); }
#endif

typedef struct {
    const float *rows, *point, *origins[ORIGINS];
    double *sums;
    Py_ssize_t seats, dim;
} Survey;

INLINE void measure(const Survey *s) {
    for (Py_ssize_t start = 0; start < s->dim; start += WIDTH)
        for (Py_ssize_t seat = 0; seat < s->seats; seat++) {
            const float *row = s->rows + seat * s->dim;
            Py_ssize_t k = start, stop = start + WIDTH < s->dim ? start + WIDTH : s->dim;
            vector sums[1 + ORIGINS] = {0};
            for (; k + LANES <= stop; k += LANES) {
                __builtin_prefetch(row + k + WIDTH, 0, 2);
                sums[0] += AT(row + k) * AT(row + k);
                for (int i = 0; i < ORIGINS; i++)
                    sums[1 + i] += AT(row + k) * (AT(s->point + k) - AT(s->origins[i] + k));
            }
            for (int i = 0; i <= ORIGINS; i++) {
                double *total = s->sums + i * s->seats + seat;
                *total += TOTAL(sums[i]);
                for (Py_ssize_t j = k; j < stop; j++)
                    *total += row[j] * (i ? s->point[j] - s->origins[i - 1][j] : row[j]);
            }
        }
}
FASTEST(measure, Survey)

typedef struct {
    float *momenta;
    const float *rows, *rates;
    double *products, *surprises;
    float *changes, *moved; /* A block of each, with zero rows up to a multiple of TALL. */
    Py_ssize_t seats, dim, first, stop; /* Only the columns from `first` to `stop` are swept. */
} Work;

/* Add the inner products of a block's rows to the lower triangle of `total`. */
INLINE void multiply(const float *block, Py_ssize_t seats, Py_ssize_t width, double *total) {
    for (Py_ssize_t top = 0; top < seats; top += TALL)
        for (Py_ssize_t left = 0; left < top + TALL && left < seats; left += WIDE) {
            const float *a = block + top * PITCH, *b = block + left * PITCH;
            vector sums[TALL][WIDE] = {0};
            for (Py_ssize_t k = 0; k < width; k += LANES)
                for (int i = 0; i < TALL; i++)
                    for (int j = 0; j < WIDE; j++)
                        sums[i][j] += AT(a + i * PITCH + k) * AT(b + j * PITCH + k);
            for (int i = 0; i < TALL; i++)
                for (int j = 0; j < WIDE; j++)
                    if (top + i < seats && left + j <= top + i)
                        total[(top + i) * seats + left + j] += TOTAL(sums[i][j]);
        }
}

INLINE void sweep(const Work *w) {
    for (Py_ssize_t start = w->first; start < w->stop; start += WIDTH) {
        Py_ssize_t width = w->stop - start < WIDTH ? w->stop - start : WIDTH;
        Py_ssize_t whole = width / LANES * LANES, padded = (width + LANES - 1) / LANES * LANES;
        for (Py_ssize_t seat = 0; seat < w->seats; seat++) {
            float *momentum = w->momenta + seat * w->dim + start, rate = w->rates[seat];
            float *change = w->changes + seat * PITCH, *moved = w->moved + seat * PITCH;
            const float *row = w->rows + seat * w->dim + start;
            for (Py_ssize_t k = 0; k < whole; k += LANES) {
                __builtin_prefetch(row + k + WIDTH);
                __builtin_prefetch(momentum + k + WIDTH, 1);
                vector old = AT(momentum + k), step = AT(row + k) - old;
                AT(change + k) = step;
                AT(momentum + k) = AT(moved + k) = old + rate * step;
            }
            for (Py_ssize_t k = whole; k < width; k++) {
                change[k] = row[k] - momentum[k];
                moved[k] = momentum[k] += rate * change[k];
            }
            for (Py_ssize_t k = width; k < padded; k++) change[k] = moved[k] = 0;
        }
        multiply(w->changes, w->seats, padded, w->surprises);
        multiply(w->moved, w->seats, padded, w->products);
    }
    for (Py_ssize_t i = 0; i < w->seats; i++)
        for (Py_ssize_t j = 0; j < i; j++) {
            w->products[j * w->seats + i] = w->products[i * w->seats + j];
            w->surprises[j * w->seats + i] = w->surprises[i * w->seats + j];
        }
}
FASTEST(sweep, Work)

/* An argument "y#" is the memory of a contiguous array, which need not be released. */
static PyObject *misfit(void) { return PyErr_Format(PyExc_ValueError, "the sizes do not fit"); }

static PyObject *survey(PyObject *module, PyObject *arguments) {
    Survey s;
    Py_ssize_t rows, point, a, b, c, sums;
    if (!PyArg_ParseTuple(arguments, "y#y#(y#y#y#)y#", &s.rows, &rows, &s.point, &point, s.origins,
                          &a, s.origins + 1, &b, s.origins + 2, &c, &s.sums, &sums))
        return NULL;
    s.seats = sums / sizeof(double) / (1 + ORIGINS), s.dim = point / sizeof(float);
    if (rows != s.seats * point || a != point || b != point || c != point) return misfit();
    Py_BEGIN_ALLOW_THREADS
    measure_fastest(&s);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

static PyObject *advance(PyObject *module, PyObject *arguments) {
    Work w;
    Py_ssize_t momenta, rows, rates, totals;
    if (!PyArg_ParseTuple(arguments, "y#y#y#y#nn", &w.momenta, &momenta, &w.rows, &rows, &w.rates,
                          &rates, &w.products, &totals, &w.first, &w.stop))
        return NULL;
    w.seats = rates / sizeof(float);
    if (!w.seats || rows != momenta || rows % rates || w.first < 0 || w.stop > rows / rates ||
        totals != 2 * w.seats * w.seats * (Py_ssize_t)sizeof(double))
        return misfit();
    Py_ssize_t block = (w.seats + TALL - 1) / TALL * TALL * PITCH;
    float *scratch = PyMem_Calloc(2 * block + 2 * LANES, sizeof(float));
    if (!scratch) return PyErr_NoMemory();
    w.changes = (float *)(((uintptr_t)scratch + 63) & ~(uintptr_t)63), w.moved = w.changes + block;
    w.dim = rows / rates, w.surprises = w.products + w.seats * w.seats;
    Py_BEGIN_ALLOW_THREADS
    sweep_fastest(&w);
    Py_END_ALLOW_THREADS
    PyMem_Free(scratch);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"survey", survey, METH_VARARGS}, {"advance", advance, METH_VARARGS}, {NULL}};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "kernel", NULL, 0, methods};

PyMODINIT_FUNC PyInit_kernel(void) { return PyModule_Create(&definition); }
