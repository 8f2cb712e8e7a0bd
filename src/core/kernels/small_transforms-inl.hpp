// Forward transforms of a few elements, in place. Each device includes this inside its own
// namespace, after defining Complex<T> for its lanes, and SKERRY_LANE_INLINE.

template <class T>
SKERRY_LANE_INLINE void butterfly4(Complex<T>& a, Complex<T>& b, Complex<T>& c, Complex<T>& d) {
  const auto even_sum = a + c;
  const auto even_difference = a - c;
  const auto odd_sum = b + d;
  const auto odd_difference = b - d;
  a = even_sum + odd_sum;
  b = even_difference.minus_i(odd_difference);
  c = even_sum - odd_sum;
  d = even_difference.plus_i(odd_difference);
}

template <class T>
SKERRY_LANE_INLINE void butterfly8(Complex<T>* x) {
  constexpr T root_half = std::numbers::sqrt2_v<T> / 2;
  Complex<T> even[4] = {x[0], x[2], x[4], x[6]};
  Complex<T> odd[4] = {x[1], x[3], x[5], x[7]};
  butterfly4(even[0], even[1], even[2], even[3]);
  butterfly4(odd[0], odd[1], odd[2], odd[3]);
  const auto first = odd[1].minus_i(odd[1]);
  const auto third = odd[3].plus_i(odd[3]);
  x[0] = even[0] + odd[0];
  x[4] = even[0] - odd[0];
  x[1] = even[1].plus_scaled(first, root_half);
  x[5] = even[1].plus_scaled(first, -root_half);
  x[2] = even[2].minus_i(odd[2]);
  x[6] = even[2].plus_i(odd[2]);
  x[3] = even[3].plus_scaled(third, -root_half);
  x[7] = even[3].plus_scaled(third, root_half);
}

/// Pairs each element with its mirror image, which leaves only real factors.
template <class T>
SKERRY_LANE_INLINE void odd_butterfly(Complex<T>* x, Index radix, const std::complex<T>* roots) {
  const Index half = radix / 2;
  const Complex<T> first = x[0];
  Complex<T> sums[largest_radix / 2];
  Complex<T> differences[largest_radix / 2];
  for (Index j = 0; j < half; ++j) {
    sums[j] = x[j + 1] + x[radix - 1 - j];
    differences[j] = x[j + 1] - x[radix - 1 - j];
    x[0] = x[0] + sums[j];
  }
  for (Index k = 1; k <= half; ++k) {
    Complex<T> cosines = first.plus_scaled(sums[0], roots[k].real());
    Complex<T> sines = differences[0].scaled(roots[k].imag());
    for (Index j = 1, power = k; j < half; ++j) {
      power = power + k >= radix ? power + k - radix : power + k;
      cosines = cosines.plus_scaled(sums[j], roots[power].real());
      sines = sines.plus_scaled(differences[j], roots[power].imag());
    }
    x[k] = cosines.plus_i(sines);
    x[radix - k] = cosines.minus_i(sines);
  }
}

/// `Radix` is 0 where the radix is known only at run time.
template <Index Radix, class T>
SKERRY_LANE_INLINE void butterfly(Complex<T>* x, Index radix, const std::complex<T>* roots) {
  if constexpr (Radix == 2) {
    const auto difference = x[0] - x[1];
    x[0] = x[0] + x[1];
    x[1] = difference;
  } else if constexpr (Radix == 4) {
    butterfly4(x[0], x[1], x[2], x[3]);
  } else if constexpr (Radix == 8) {
    butterfly8(x);
  } else {
    odd_butterfly(x, radix, roots);
  }
}
