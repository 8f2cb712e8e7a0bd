#pragma once

#include "regress/packed_matrix.hpp"

namespace skerry::regress {

/// Takes Jacobi steps on A z = b from z = 0, where the matrix lies, until `course` stops running.
/// Returns z, or the last move if the matrix curves downwards along it. `poll` may throw.
Vector take_steps(const PackedMatrix& a, const Vector& b, Course& course, Team& team,
                  const std::function<void()>& poll);

}  // namespace skerry::regress
