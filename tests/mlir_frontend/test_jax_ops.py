"""Each family of StableHLO ops as JAX emits it, against XLA."""

import itertools

import numpy as np
import pytest

jax = pytest.importorskip("jax")
pytestmark = pytest.mark.jax

import scipy.special  # noqa: E402
from jax import lax  # noqa: E402
from jax import numpy as jnp  # noqa: E402
from support.jax_agreement import assert_agrees, assert_call_agrees  # noqa: E402

import eyas  # noqa: E402


def normal(*shape, dtype=np.float32):
    generator = np.random.default_rng(sum(shape))
    real, imag = generator.standard_normal((2, *shape))
    return np.asarray(real + 1j * imag if np.dtype(dtype).kind == "c" else real, dtype)


def integers(low, high, *shape, dtype=np.int32):
    return np.random.default_rng(len(shape)).integers(low, high, shape, dtype)


EDGES = np.array(
    [0.0, -0.0, 0.5, -0.5, 1, -1, 2.5, -2.5, 1e-30, 1e30, np.inf, -np.inf, np.nan], "f"
)


def test_real_functions_at_the_edges():
    functions = lax.cbrt, lax.rsqrt, lax.round, lax.sign, lax.is_finite, lax.erfc, lax.erf_inv
    functions += lax.lgamma, lax.digamma, lax.bessel_i1e, lax.asin, lax.acosh, lax.sinh, lax.square
    assert_agrees(lambda x: [f(x) for f in functions], np.append(EDGES, normal(40) * 3))


def test_base_two():
    def program(x, z):
        return [f(v) for f in (lax.exp2, lax.log2) for v in (x, z)]

    assert_agrees(program, np.append(EDGES, normal(40) * 3), normal(9, dtype=np.complex64))


def test_functions_of_bits():
    def program(x, i):
        stepped = lax.bitcast_convert_type(lax.nextafter(x[:-1, None], x[None, :-1]), np.int32)
        return (
            stepped,
            [lax.reduce_precision(x * 1.2345, *format) for format in [(5, 10), (4, 3), (8, 0)]],
            [(lax.clz(i.astype(t)), lax.population_count(i.astype(t))) for t in ("i1", "u2", "i4")],
            lax.shift_right_logical(i, i % 40),
            lax.shift_right_arithmetic(i.astype("u4"), i.astype("u4") % 40),
            lax.bitcast_convert_type(i, jnp.uint4).astype("u1"),
            lax.bitcast_convert_type(i.astype(jnp.int4).reshape(-1, 4), jnp.int16),
        )

    assert_agrees(program, EDGES, integers(-(2**31), 2**31, 32) >> integers(0, 32, 32), tolerance=0)


def test_special_functions_in_f64():
    def program(x, p):
        special = jax.scipy.special
        unary = [f(x) for f in (lax.erfc, lax.lgamma, lax.digamma, lax.bessel_i1e, lax.cbrt)]
        return (
            unary,
            lax.erf_inv(p),
            special.zeta(abs(x) + 1.5, p + 2),
            special.polygamma(2, abs(x)),
        )

    with jax.enable_x64():
        p = np.append(np.linspace(-0.999, 0.999, 47), [0.99999, 0, 1e-20])
        assert_agrees(program, normal(50, dtype=np.float64) * 6, p, tolerance=1e-11)


def test_erf_inv_in_f64_holds_up_next_to_one():
    x = 1 - np.logspace(-16, -1, 30)  # XLA's own loses digits here.
    with jax.enable_x64():
        model = eyas.compile(jax.jit(lax.erf_inv).lower(x), cache=False)
    np.testing.assert_allclose(model(x), scipy.special.erfinv(x), rtol=1e-14)


def test_complex_functions():
    names = "abs exp expm1 log log1p sqrt rsqrt sign sin cos tan tanh sinh cosh logistic"
    names += " asin acos atan asinh acosh atanh conj square"

    def program(z, w):
        return [getattr(lax, name)(z) for name in names.split()], z / w, z**w, lax.max(z, w), z == w

    assert_agrees(
        program, normal(3, 7, dtype=np.complex64), normal(21, dtype=np.complex64).reshape(3, 7)
    )


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16, jnp.float8_e4m3fn, jnp.float8_e5m2])
def test_narrow_floats(dtype):
    def program(x):
        return x * x, jnp.sort(x), jnp.argmax(x), x.max(), lax.top_k(x, 3), x.astype(jnp.int8)

    assert_agrees(program, normal(20).astype(dtype), tolerance=0)


def test_dot_general_with_shuffled_axes():
    numbers = (((3, 0), (0, 2)), ((1,), (3,)))
    assert_agrees(
        lambda x, y: lax.dot_general(x, y, numbers), normal(2, 3, 4, 5), normal(5, 6, 2, 3)
    )


def test_a_product_accumulates_in_the_preferred_type():
    x = integers(-128, 128, 4, 50, dtype=np.int8)
    assert_agrees(lambda x: lax.dot(x, x.T, preferred_element_type=jnp.int32), x)


@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        ((6, 4, 3, 2), {"window_strides": (2, 1), "padding": [(1, 2), (-1, 0)]}),
        ((6, 2, 2, 2), {"lhs_dilation": (2, 3), "rhs_dilation": (2, 1), "feature_group_count": 2}),
        ((4, 4, 3, 3), {"batch_group_count": 2}),
    ],
)
def test_convolutions_and_their_gradients(kernel, options):
    def convolve(x, w):
        defaults = {"window_strides": (1, 1), "padding": [(1, 1), (0, 1)]}
        return lax.conv_general_dilated(x, w, **defaults | options)

    def program(x, w):
        y, pull = jax.vjp(convolve, x, w)
        return y, pull(jnp.cos(y))

    assert_agrees(program, normal(4, 4, 7, 6), normal(*kernel), tolerance=2e-4)


@pytest.mark.parametrize(
    ("sizes", "strides", "padding"),
    [
        ((1, 2, 2), (1, 2, 2), "VALID"),
        ((1, 2, 3), (1, 2, 3), "SAME"),
        ((1, 3, 3), (1, 2, 1), "SAME"),
        ((2, 3, 4), (1, 1, 2), "SAME"),
    ],
)
def test_pooling_and_its_derivatives(sizes, strides, padding):
    def program(x):
        def pool(x):
            return lax.reduce_window(x, -np.inf, lax.max, sizes, strides, padding)

        y, pull = jax.vjp(pool, x)
        total = lax.reduce_window(x, 0.0, lax.add, sizes, strides, padding)
        return y, pull(jnp.cos(y)), jax.jvp(pool, (x,), (jnp.sin(x),)), total

    assert_agrees(program, np.round(normal(2, 7, 8) * 2))  # With ties.


def test_windows_with_dilations_and_scans():
    def program(x):
        padding = [(2, 1), (0, 3)]
        return (
            lax.reduce_window(x, 0.0, lax.add, (2, 3), (1, 2), padding, (2, 1), (1, 2)),
            lax.cumsum(x, 1),
            lax.cummax(x, 0, reverse=True),
            lax.cumlogsumexp(x, 1),
        )

    assert_agrees(program, normal(5, 20))


def test_reductions_with_any_body():
    def program(x, i):
        def last_greatest(a, b):
            keeps = (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] > b[1]))
            return lax.select(keeps, a[0], b[0]), lax.select(keeps, a[1], b[1])

        return (
            [f(x, axis) for f in (jnp.argmax, jnp.argmin) for axis in (0, 1)],
            lax.reduce(i, np.int32(0), lax.bitwise_xor, (0,)),
            lax.reduce(i, np.int32(7), lax.max, (1,)),
            lax.reduce((i % 3, i), (np.int32(-1), np.int32(0)), last_greatest, (1,)),
            jnp.prod(lax.complex(x, x)[:2], 0),
        )

    x = np.round(normal(6, 9))
    x[4, 2] = x[4, 6] = np.nan
    assert_agrees(program, x, integers(0, 9, 6, 9))


def test_sorts():
    def program(x, i):
        several = lax.sort((i, x, -x), 0, num_keys=2)
        return jnp.sort(x, 0), jnp.argsort(i, descending=True), several, lax.top_k(x, 4)

    assert_agrees(program, np.resize(EDGES, (9, 11)), integers(0, 3, 9, 11), tolerance=0)


def test_gathers_and_scatters_out_of_range():
    def program(x, i):
        numbers = lax.ScatterDimensionNumbers((1, 2), (), (0,))
        windows = jnp.ones((len(i), 3, 4))
        return (
            x[i],
            x.at[i, 1:3].get(mode="fill"),
            jax.vmap(lambda row, j: lax.dynamic_slice(row, (j,), (2,)))(x, i[:6]),
            lax.dynamic_update_slice(x, x[:2, :3] * 2, (i[0], i[1])),
            [getattr(x.at[i], name)(2.0) for name in ("set", "add", "subtract", "multiply", "min")],
            x.at[i].apply(jnp.sin),
            x.at[1:, 1:-1].set(x[:-1, 2:]),
            lax.dynamic_update_slice(x, -x[1:], (4, 0)),
            lax.scatter_add(x, i[:, None], windows, numbers, mode="drop"),
        )

    assert_agrees(program, normal(6, 5), np.array([5, -1, 0, 9, 4, 0, -9, 2], np.int32))


def test_pads_and_slices():
    def program(x):
        return lax.pad(x, 7.0, [(-1, 2, 2), (3, -4, 1)]), x[::-2, 1::3], jnp.tile(x.T, (2, 1))

    assert_agrees(program, normal(4, 5), tolerance=0)


def test_branches_and_loops():
    def program(x, n):
        branches = [jnp.sin, jnp.cos, jnp.negative]
        return (
            lax.switch(n, branches, x),
            lax.cond(x[0] > n, jnp.exp, jnp.abs, x),
            lax.fori_loop(n, 5, lambda i, y: y.at[i].add(i * y[i - 1]), x),
            lax.while_loop(lambda s: s[0].sum() < 50, lambda s: (s[0] * 2, s[1] + 1), (abs(x), n)),
            lax.scan(lambda c, y: (c * 0.5 + y, c), 0.0, x, reverse=True),
            jax.grad(lambda x: lax.scan(lambda c, y: (jnp.sin(c * y + 1), c), 1.0, x)[1].sum())(x),
        )

    model = assert_agrees(program, normal(6), np.int32(1))
    for n in np.array([-3, 0, 2, 9], np.int32):
        assert_call_agrees(model, program, (normal(6), n))


def test_arithmetic_on_a_counter_wraps_around():
    def step(i, total):
        return total + (i * 1_000_000_007) % 10 + (i * 2**30 < 0) + lax.div(jnp.int32(7), i)

    assert_agrees(lambda start: lax.fori_loop(0, 20, step, start), np.int32(0))


@pytest.mark.parametrize("length", [1, 12, 128, 67, 134])
def test_fourier_transforms(length):
    def program(x, z):
        spectrum = jnp.fft.rfft2(x)
        return spectrum, jnp.fft.irfft2(spectrum * 1j, x.shape), jnp.fft.fft(z), jnp.fft.ifft2(z)

    assert_agrees(program, normal(3, length), normal(2, length, dtype=np.complex64), tolerance=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_linear_algebra(dtype):
    def program(a, b):
        well_posed = a + 4 * jnp.eye(5)
        solves = [
            lax.linalg.triangular_solve(
                well_posed, b, left_side=left, lower=lower, transpose_a=flip, conjugate_a=flip
            )
            for left, lower, flip in itertools.product([False, True], repeat=3)
        ]
        factors = jnp.linalg.cholesky(well_posed @ well_posed.conj().mT), jnp.linalg.cholesky(a)
        return solves, factors, jnp.linalg.solve(a, b), jnp.linalg.det(a), lax.linalg.lu(a[:, :3])

    a = normal(2, 5, 5, dtype=dtype)
    assert_agrees(program, a, a[::-1].copy(), tolerance=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_qr_factorisation(dtype):
    a = normal(2, 5, 3, dtype=dtype)
    a[1, 1:, 0] = 0  # This column needs no reflection.
    assert_agrees(jnp.linalg.qr, a)


@pytest.mark.parametrize("dtype", ["i8", "u8", "i4", "u1"])
def test_the_high_half_of_a_product(dtype):
    x, y = integers(-(2**63), 2**63, 2, 20, dtype=np.int64).astype(dtype)
    with jax.enable_x64():
        model = eyas.compile(jax.jit(lax.mulhi).lower(x, y), cache=False)
    assert (
        model(x, y).tolist() == ((x.astype(object) * y.astype(object)) >> 8 * x.itemsize).tolist()
    )


def test_an_approximate_top_k_is_exact():
    assert_agrees(lambda x: (lax.approx_max_k(x, 3), lax.approx_min_k(x, 2, 0)), normal(5, 9))


@pytest.mark.parametrize("algorithm", ["RNG_DEFAULT", "RNG_THREE_FRY", "RNG_PHILOX"])
def test_random_bit_generators(algorithm):
    def program(key):
        results = [
            ((), "u4"),
            ((3, 4, 2), "u4"),
            ((3, 5), "u4"),
            ((5,), "u8"),
            ((7,), "u1"),
            ((2, 3), "u2"),
        ]
        chosen = getattr(lax.RandomAlgorithm, algorithm)
        return [lax.rng_bit_generator(key, *result, algorithm=chosen) for result in results]

    with jax.enable_x64():
        assert_agrees(program, np.array([1, 2, 2**32 - 2, 2**32 - 1], np.uint32))
