// Losses of a prediction z for a sample y, over the entries where the mask is one. Each
// returns the loss, and writes minus its gradient and its curvature by entry.

typedef Vec<double> Doubles;

double squared_error(const double* y, const double* mask, const double* z, double, double,
                     double* gradient, double* curvature, Index length) {
    Doubles sum{};
    for (Index f = 0; f < length; f += LANES<double>) {
        const Doubles residual = load(mask + f) * (load(y + f) - load(z + f));
        store(gradient + f, residual);
        store(curvature + f, load(mask + f));
        sum += residual * residual;
    }
    return fold<double, Sum>(sum) / 2;
}

// Beyond the threshold the curvature is zero, and Newton's step could go anywhere. There
// it is given as `damping` times that of the parabola which lies above the loss.
double huber(const double* y, const double* mask, const double* z, double threshold,
             double damping, double* gradient, double* curvature, Index length) {
    const Doubles limit = splat(threshold);
    Doubles sum{};
    for (Index f = 0; f < length; f += LANES<double>) {
        const Doubles residual = load(mask + f) * (load(y + f) - load(z + f));
        const Doubles clipped = smaller(larger(residual, -limit), limit);
        const Doubles size = larger(larger(residual, -residual), limit);
        store(gradient + f, clipped);
        store(curvature + f, size > limit ? damping * limit / size : load(mask + f));
        sum += clipped * (residual - clipped * 0.5);
    }
    return fold<double, Sum>(sum);
}

// exp(x) for x <= 0, as 2^n exp(r) with |r| <= log(2) / 2 and a Taylor series for exp(r).
INLINE Doubles exp_negative(Doubles x) {
    constexpr double ROUNDER = 6755399441055744.0;  // 1.5 * 2^52: leaves n in the low bits
    x = larger(x, splat(-700.0));
    const Doubles rounded = x * 1.4426950408889634 + ROUNDER, n = rounded - ROUNDER;
    const Doubles r = x - n * 0.693145751953125 - n * 1.4286068203094173e-06;
    // The even and odd terms make two short chains of dependent steps, not one long one.
    const Doubles square = r * r;
    double term = 1.0 / 6227020800;  // 1 / 13!
    Doubles odd = splat(term), even = splat(term *= 13);
    UNROLLED_FOR (int power = 12; power > 0; power -= 2) {
        odd = odd * square + (term *= power);
        even = even * square + (term *= power - 1);
    }
    const Doubles series = even + r * odd;
    Bits bits;
    copy_bytes(&bits, &rounded, sizeof bits);
    bits = (bits + 1023) << 52;
    Doubles scale;
    copy_bytes(&scale, &bits, sizeof bits);
    return series * scale;
}

// log(1 + exp(z)) - y z. The logarithms are taken of products of up to 512 factors, each
// at most 2.
double logistic(const double* y, const double* mask, const double* z, double, double,
                double* gradient, double* curvature, Index length) {
    const Doubles zero{};
    double loss = 0;
    for (Index start = 0; start < length; start += 512) {
        Doubles sum{}, factors = splat(1.0);
        for (Index f = start; f < smaller(start + 512, length); f += LANES<double>) {
            const Doubles logit = load(z + f), seen = load(mask + f), target = load(y + f);
            const Doubles e = exp_negative(smaller(logit, -logit));
            const Doubles likelier = 1.0 / (1.0 + e), rarer = e * likelier;
            store(gradient + f, seen * (target - (logit > zero ? likelier : rarer)));
            store(curvature + f, seen * likelier * rarer);
            sum += seen * (larger(logit, zero) - target * logit);
            factors *= 1.0 + seen * e;
        }
        loss += fold<double, Sum>(sum) + std::log(fold<double, Product>(factors));
    }
    return loss;
}
