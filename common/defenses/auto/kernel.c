/* `passes.advance` for float32 in one sweep over the memory. It is optional: without a compiler the
 * NumPy loop there does the same, and a test holds this one to it. */

#define Py_LIMITED_API 0x030B0000
#include <Python.h>

enum {
    LANES = 8,   /* Floats in a vector register. */
    WIDTH = 512, /* Columns in a block, which is multiplied while it is in the cache. */
    FEW = 12, NARROW = 128, /* With few seats memory is the limit, and narrow blocks hide its wait. */
    PITCH = WIDTH + 2 * LANES, /* So that the rows of a block don't compete for one cache set. */
    TALL = 4, WIDE = 2,        /* A tile of products: its sums and factors fit in 16 registers. */
};

typedef float vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
#define INLINE static inline __attribute__((always_inline))
#define AT(pointer) (*(vector *)(pointer))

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
                    if (top + i < seats && left + j <= top + i) {
                        vector s = sums[i][j];
                        total[(top + i) * seats + left + j] +=
                            ((s[0] + s[4]) + (s[1] + s[5])) + ((s[2] + s[6]) + (s[3] + s[7]));
                    }
        }
}

INLINE void sweep(const Work *w) {
    Py_ssize_t stride = w->seats <= FEW ? NARROW : WIDTH;
    for (Py_ssize_t start = w->first; start < w->stop; start += stride) {
        Py_ssize_t width = w->stop - start < stride ? w->stop - start : stride;
        Py_ssize_t whole = width / LANES * LANES, padded = (width + LANES - 1) / LANES * LANES;
        for (Py_ssize_t seat = 0; seat < w->seats; seat++) {
            float *momentum = w->momenta + seat * w->dim + start, rate = w->rates[seat];
            float *change = w->changes + seat * PITCH, *moved = w->moved + seat * PITCH;
            const float *row = w->rows + seat * w->dim + start;
            for (Py_ssize_t k = 0; k < whole; k += LANES) {
                __builtin_prefetch(row + k + stride);
                __builtin_prefetch(momentum + k + stride, 1);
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

#ifdef __x86_64__
__attribute__((target("avx2,fma"))) static void sweep_avx2(const Work *w) { sweep(w); }
#endif

static void sweep_fastest(const Work *w) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        sweep_avx2(w);
        return;
    }
#endif
    sweep(w);
}

static PyObject *advance(PyObject *module, PyObject *arguments) {
    Py_buffer momenta, rows, rates, totals;
    Py_ssize_t first, stop;
    if (!PyArg_ParseTuple(arguments, "w*y*y*w*nn", &momenta, &rows, &rates, &totals, &first, &stop))
        return NULL;
    Py_ssize_t seats = rates.len / sizeof(float), block = (seats + TALL - 1) / TALL * TALL * PITCH;
    float *scratch = NULL;
    if (!seats || rows.len != momenta.len || rows.len % rates.len ||
        first < 0 || stop > rows.len / rates.len ||
        totals.len != 2 * seats * seats * (Py_ssize_t)sizeof(double))
        PyErr_SetString(PyExc_ValueError, "the arrays' sizes do not fit each other");
    else if (!(scratch = PyMem_Calloc(2 * block + 2 * LANES, sizeof(float))))
        PyErr_NoMemory();
    else {
        double *sums = totals.buf;
        float *aligned = (float *)(((uintptr_t)scratch + 63) & ~(uintptr_t)63);
        Work work = {momenta.buf, rows.buf, rates.buf, sums, sums + seats * seats,
                     aligned, aligned + block, seats, rows.len / rates.len, first, stop};
        Py_BEGIN_ALLOW_THREADS
        sweep_fastest(&work);
        Py_END_ALLOW_THREADS
        PyMem_Free(scratch);
    }
    PyBuffer_Release(&momenta);
    PyBuffer_Release(&rows);
    PyBuffer_Release(&rates);
    PyBuffer_Release(&totals);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {{"advance", advance, METH_VARARGS, NULL}, {NULL}};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "kernel", NULL, 0, methods};

PyMODINIT_FUNC PyInit_kernel(void) { return PyModule_Create(&definition); }
