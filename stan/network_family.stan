// Any family on J networks of McDonald & Barron (arXiv 2411.17667), each beside a line and any
// other terms:
//   f_j(x) = shift_j + variation_j / K * sum_k signs[k] * psi(gain_j * w_jk . (r .* x))
//            + beta_j . x + sum over its terms t of columns_t * c_t,
// where each w is uniform on the l1 ball or Laplace, r is each input's relevance or 1, and
// c_t has a prior of terms.stanfunctions. With rho > 0 it is the conditional given xi, (53)-(54).
functions {
  #include network.stanfunctions
  #include ridge.stanfunctions
  #include latent.stanfunctions
  #include terms.stanfunctions
  #include families.stanfunctions

  /** Return each network's line, a column for each, from the sampler's free_line. */
  matrix lines(matrix free_line, vector relevances, data array[] matrix root, data matrix scale) {
    int p = rows(free_line);
    int q = p - rows(scale);
    matrix[p, cols(free_line)] line;
    for (j in 1 : cols(free_line)) {
      line[ : , j] = relevances[1 : p]
                     .* append_row(expansion(root[j], 1, free_line[1 : q, j], zeros_vector(q)),
                                   scale[ : , j] .* tail(free_line[ : , j], p - q));
    }
    return line;
  }
}
data {
  #include rows.standata
  #include terms.standata

  int<lower=1> d;                        // inputs, the intercept first
  int<lower=1> K;                        // neurons in each network
  matrix<lower=-1, upper=1>[n, d] X;
  vector<lower=-1, upper=1>[K] signs;    // of the outer weights
  int<lower=1, upper=2> activation;      // 1: tanh; 2: max(z, 0)^2
  int<lower=0, upper=1> laplace;         // the weights' prior; 0: uniform on the ball; 1: Laplace

  // The positive scalars: a variation and a gain for each network, the terms' scales, theta, and
  // any relevances.
  int<lower=0, upper=d - 1> n_relevances;  // 0, or one for each input but the intercept
  array[2 * J + n_scales + n_theta + n_relevances] int<lower=0, upper=1> learn;
  vector<lower=0>[size(learn)] centre;   // the value if fixed, the prior's median if learned
  vector<lower=0>[size(learn)] log_sd;   // the prior's sd of the logarithm
  real<lower=0> gain_penalty;            // 1 / the gains' soft ceiling, or 0 for none

  int<lower=0, upper=d> p;               // inputs that the lines take
  matrix<lower=0>[p, J] line_sd;         // beta ~ Normal(0, line_sd .* r)

  // These affect the sampler's speed, and not the posterior. See network.stanfunctions for the
  // first four, and latent.stanfunctions for the others.
  real<lower=d + 1 - laplace> radius_shape;  // only the ball uses it
  int<lower=0> directions;
  matrix[directions, d + 1 - laplace] squeeze;
  int<lower=0, upper=1> bend;
  int<lower=0, upper=p> q;
  array[J] matrix[q, q] line_root;       // from free_line to line, in the first q places
  matrix[p - q, J] line_scale;           // and in the others
  array[J] matrix[max(width), q] line_follow;  // how the terms' mode moves with those q places
  array[J] matrix[q, q] projection;
  matrix[n, J] information;
  real<lower=0> tolerance;               // rounding error allowed in f, in units of any noise;
                                         // 0 asks for double precision

  real<lower=0> rho;                     // the precision of xi given w, or 0 for the posterior
  matrix[rho > 0 ? K : 0, d] Xt_xi;      // row k is X' xi_k
}
transformed data {
  array[size(slow_rows(family, censored))] int slow = slow_rows(family, censored);
  vector[n] quick_weights = weights;
  quick_weights[slow] = zeros_vector(size(slow));
  array[size(learn)] int place = scalar_places(learn);
  array[sum(learn)] int learned = learned_scalars(learn);
  real shape = laplace ? d : radius_shape;
  matrix[d, d] gram = rho > 0 ? crossprod(X) : rep_matrix(0, d, d);
  int ridges = bend && p + n_relevances == 0 ? J : 0;  // a line leaves none to follow
  real inner = inner_variance(X);
}
parameters {
  matrix[J * K, d + 1 - laplace] u;      // the weights are to_weights(squeezed(u, squeeze, bend), d)
  vector[sum(learn)] log_scalars;        // of those that are learned; with the bend, see off_ridge
  matrix[p, J] free_line;
  vector[sum(width)] z;                  // see coefficients_lp
}
model {
  vector[sum(learn)] logs = off_ridge(log_scalars, learn, ridges, inner, activation);
  vector[size(learn)] scalars = append_row(exp(logs), centre)[place];
  matrix[2, J] own = to_matrix(head(scalars, 2 * J), 2, J);  // the variations, and the gains
  vector[n_scales] scales = scalars[2 * J + 1 : 2 * J + n_scales];
  vector[n_theta] theta = scalars[2 * J + n_scales + 1 : 2 * J + n_scales + n_theta];
  vector[d] r = append_row(ones_vector(d - n_relevances), tail(scalars, n_relevances));
  real noise = noise_of(theta, noise_power);

  // Its rows are f, then beta, and last the log prior of u.
  matrix[p, J] line = lines(free_line, r, line_root, line_scale);
  matrix[n + p + 1, J] whole = networks(u, squeeze, bend, shape, own[1]', r * own[2], line, X, shift,
                                        information, projection, signs, activation,
                                        tolerance * noise);
  if (rows(z) > 0) {
    array[J] vector[max(width)] centres;
    for (j in 1 : J) {
      centres[j] = expansion(line_follow[j], 1, line[1 : q, j], mode[j]);
    }
    vector[rows(z)] c = coefficients_lp(z, scales ./ scale_guess, noise / noise_guess, centres,
                                        width, joint, axes, lone_length, follow, scale_function,
                                        scale_share, scale_pull, other_share);
    terms_prior_lp(c, scales, term_width, term_prior, term_scale, term_block, gap);
    c = folded(c, term_width, term_prior);
    for (j in 1 : J) {
      whole[1 : n, j] += terms_at_rows(part(c, width, j), zeros_vector(n), columns, first[j],
                                       dense[j], sparse_value, sparse_column, sparse_start);
    }
  }

  logs ~ normal(log(centre[learned]), log_sd[learned]);
  target += sum(whole[n + p + 1]) - dot_self(gain_penalty * own[2]);
  for (j in 1 : J) {
    target += normal_lupdf(whole[n + 1 : n + p, j] ./ r[1 : p] | 0, line_sd[ : , j]);
  }
  target += quick_rows(family, zeros, y, trials, whole, theta, quick_weights, noise_power,
                       most_noise);
  target += listed_rows(family, zeros, y, trials, whole, theta, weights, censored, slow,
                        noise_power, most_noise);
  if (rho > 0) {
    target += log_coupling(u, squeeze, bend, Xt_xi, gram, rho);
  }
}
generated quantities {
  matrix[p, J] beta;                     // over r
  if (p > 0) {
    vector[size(learn)] scalars = append_row(exp(log_scalars), centre)[place];
    matrix[2, J] own = to_matrix(head(scalars, 2 * J), 2, J);
    vector[d] r = append_row(ones_vector(d - n_relevances), tail(scalars, n_relevances));
    matrix[p, J] line = lines(free_line, r, line_root, line_scale);
    matrix[n + p + 1, J] whole = networks(u, squeeze, bend, shape, own[1]', r * own[2], line, X,
                                          shift, information, projection, signs, activation, 0);
    beta = whole[n + 1 : n + p] ./ rep_matrix(r[1 : p], J);
  }
}
