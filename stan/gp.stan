// The truncated Gaussian process: y = Phi theta + Normal(0, noise^2), with the prior
// theta ~ Normal(0, amplitude^2 Lambda) on the leading Mercer terms of the kernel.
//
// Write G = Phi Lambda^(1/2) = U diag(singular_values) V' and beta = V' Lambda^(-1/2) theta. Then
//   beta ~ Normal(0, amplitude),    U'y ~ Normal(singular_values .* beta, noise),
// and the rest of y is noise. All of this follows from Phi'Phi, Phi'y, y'y and n, so a gradient
// costs O(r) however many rows there are.
//
// With the amplitude and the noise fixed, NUTS samples beta. If anything is learned, beta is
// integrated out, which removes the funnel, and is drawn afterwards given the rest.
functions {
  #include gp.stanfunctions
}
data {
  real<lower=1> n;                       // rows; real, as there may be more than an int holds
  int<lower=0> r;                        // min(n, number of terms)
  vector<lower=0>[r] singular_values;
  vector[r] projections;                 // U'y
  real<lower=0> residual;                // y'y - ||U'y||^2

  // The two scalars, in the order amplitude, noise.
  array[2] int<lower=0, upper=1> learn;
  vector<lower=0>[2] centre;             // the value if fixed, the prior's median if learned
  real<lower=0> prior_log_sd;

  // To sample the length scales too, G must be rebuilt from the rows at every step: give them
  // here, and r = 0 above. Otherwise d = m = k = 0.
  int<lower=0> d;                        // inputs
  int<lower=0> m;                        // rows
  int<lower=0, upper=512> k;             // terms
  matrix[m, d] X;
  vector[m] y;
  array[k, d] int<lower=0> degrees;      // of each term in each input
  real<lower=0> design_precision;        // b
  real<lower=0> length_centre;           // the prior's median

  int<lower=0, upper=1> draw_coefficients;  // 0 spares a warm-up their output
}
transformed data {
  array[sum(learn)] int learned;
  for (i in 1 : 2) {
    if (learn[i]) {
      learned[sum(learn[1 : i])] = i;
    }
  }
  int integrated = sum(learn) + d > 0;
  int n_sampled = integrated ? 0 : r;
  // These only put beta on a scale that suits the sampler. The posterior does not depend on them.
  vector[n_sampled] spread = inv_sqrt(square(singular_values[1 : n_sampled] / centre[2])
                                      + inv_square(centre[1]));
  vector[n_sampled] location = square(spread / centre[2]) .* singular_values[1 : n_sampled]
                               .* projections[1 : n_sampled];
}
parameters {
  vector[sum(learn)] log_scalars;        // of those that are learned
  vector[d] log_length_scales;
  vector<offset=location, multiplier=spread>[n_sampled] beta;
}
model {
  // Not by assigning into a copy of centre: under --O1, CmdStan 2.39 then overwrites centre itself.
  real amplitude = learn[1] ? exp(log_scalars[1]) : centre[1];
  real noise = learn[2] ? exp(log_scalars[sum(learn)]) : centre[2];

  log_scalars ~ normal(log(centre[learned]), prior_log_sd);
  log_length_scales ~ normal(log(length_centre), prior_log_sd);
  if (d > 0) {
    target += log_evidence(y, tensor_terms(X, exp(log_length_scales), design_precision, degrees),
                           amplitude, noise);
  } else {
    if (integrated) {
      projections ~ normal(0, sqrt(square(amplitude) * square(singular_values) + square(noise)));
    } else {
      beta ~ normal(0, amplitude);
      projections ~ normal(singular_values .* beta, noise);
    }
    target += -(n - r) * log(noise) - 0.5 * residual / square(noise);
  }
}
generated quantities {
  // beta; or, if the length scales are sampled, Lambda^(-1/2) theta.
  vector[integrated * draw_coefficients * (r + k)] coefficients;
  if (size(coefficients) > 0) {
    real amplitude = learn[1] ? exp(log_scalars[1]) : centre[1];
    real noise = learn[2] ? exp(log_scalars[sum(learn)]) : centre[2];
    if (d > 0) {
      coefficients = coefficients_rng(y, tensor_terms(X, exp(log_length_scales), design_precision,
                                                      degrees), amplitude, noise);
    } else {
      vector[r] precision = square(singular_values) + square(noise / amplitude);
      coefficients = to_vector(normal_rng(singular_values .* projections ./ precision,
                                          noise * inv_sqrt(precision)));
    }
  }
}
