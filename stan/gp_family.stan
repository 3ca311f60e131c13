// Any family whose J latent functions are sums of terms:
//   f_j = shift_j + sum over its terms t of columns_t * c_t,    c_t ~ Normal(0, scale_t).
// A truncated Gaussian process is one such term. Its columns are the covariance's eigenfunctions
// times the roots of their eigenvalues, and its scale is the amplitude. A line is another, and so is
// each term of a formula. terms.stanfunctions has the other priors that those can have.
functions {
  #include network.stanfunctions
  #include latent.stanfunctions
  #include terms.stanfunctions
  #include families.stanfunctions
}
data {
  #include rows.standata
  #include terms.standata

  // The positive scalars: the terms' scales, and then theta.
  array[n_scales + n_theta] int<lower=0, upper=1> learn;
  vector<lower=0>[size(learn)] centre;   // the value if fixed, the prior's median if learned
  vector<lower=0>[size(learn)] log_sd;   // the prior's sd of the logarithm
}
transformed data {
  array[size(slow_rows(family, censored))] int slow = slow_rows(family, censored);
  vector[n] quick_weights = weights;
  quick_weights[slow] = zeros_vector(size(slow));
  array[size(learn)] int place = scalar_places(learn);
  array[sum(learn)] int learned = learned_scalars(learn);
}
parameters {
  vector[sum(learn)] log_scalars;        // of those that are learned
  vector[sum(width)] z;
}
transformed parameters {
  vector[sum(width)] coefficients;
  {
    vector[size(learn)] scalars = append_row(exp(log_scalars), centre)[place];
    coefficients = coefficients_lp(z, head(scalars, n_scales) ./ scale_guess,
                                   noise_of(tail(scalars, n_theta), noise_power) / noise_guess,
                                   mode, width, joint, axes, lone_length, follow, scale_function,
                                   scale_share, scale_pull, other_share);
  }
}
model {
  vector[size(learn)] scalars = append_row(exp(log_scalars), centre)[place];
  vector[n_theta] theta = tail(scalars, n_theta);
  terms_prior_lp(coefficients, head(scalars, n_scales), term_width, term_prior, term_scale,
                 term_block, gap);
  vector[sum(width)] c = folded(coefficients, term_width, term_prior);
  matrix[n, J] f;
  for (j in 1 : J) {
    f[ : , j] = terms_at_rows(part(c, width, j), shift[j], columns, first[j], dense[j],
                              sparse_value, sparse_column, sparse_start);
  }
  log_scalars ~ normal(log(centre[learned]), log_sd[learned]);
  target += quick_rows(family, zeros, y, trials, f, theta, quick_weights, noise_power,
                       most_noise);
  target += listed_rows(family, zeros, y, trials, f, theta, weights, censored, slow,
                        noise_power, most_noise);
}
