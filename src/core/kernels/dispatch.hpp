#pragma once

// A set of kernels is an abstract class template `Name<T>` with a static `get()`. Its kernel file
// defines `CpuName<T>` once for each instruction set, and these two macros join them up.

/// Goes inside the per-target namespace, after `CpuName`.
#define SKERRY_OFFER_KERNELS(Name)                  \
  const void* offer##Name(bool wide) {              \
    static const Cpu##Name<float> narrow_kernels{}; \
    static const Cpu##Name<double> wide_kernels{};  \
    if (wide) return &wide_kernels;                 \
    return &narrow_kernels;                         \
  }

/// Goes under HWY_ONCE, in the namespace of `Name`.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define SKERRY_DISPATCH_KERNELS(Name)                                                       \
  HWY_EXPORT(offer##Name);                                                                  \
  template <class T>                                                                        \
  const Name<T>& Name<T>::get() {                                                           \
    return *static_cast<const Name<T>*>(HWY_DYNAMIC_DISPATCH(offer##Name)(sizeof(T) == 8)); \
  }                                                                                         \
  template class Name<float>;                                                               \
  template class Name<double>;
// NOLINTEND(bugprone-macro-parentheses)
