// Builds every pass for vectors of VECTOR_BYTES bytes. The namespace keeps the builds for
// different instruction sets apart.
namespace {

#include "simd.hpp"
#include "products.hpp"
#include "gains.hpp"
#include "maxima.hpp"
#include "lasso.hpp"
#include "losses.hpp"
#include "../engine/all.hpp"
#include "matrices.hpp"
#include "matching.hpp"
#include "mixing.hpp"

// clang-format off
template <class R>
constexpr Passes TABLE = {
    &ENGINE<R>, PANEL<R>, Leader<R>::STEP,
    product<R>, scan<R>, dots<R>, column<R>, energy<R>, combine<R>, scatter<R>,
    quadratic_form, multiply<R>,
    shift<R>, squares<R>, credit<R>, flush<R>, swaps<R>,
    argmax<R>,
    lasso,
    squared_error, huber, logistic,
    mix_groups<R>,
};
// clang-format on

}  // namespace
