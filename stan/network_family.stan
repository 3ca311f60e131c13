// Any family on J networks of McDonald & Barron (arXiv 2411.17667), each with a line beside it:
//   f_j(x) = shift + beta_j . x + variation_j / K * sum_k signs[k] * psi(gain_j * w_jk . (r .* x)),
// where each w is uniform on the l1 ball or Laplace, and r is each input's relevance, or 1.
// With rho > 0 it is the conditional given xi, (53)-(54).
functions {
  #include network.stanfunctions
  #include ridge.stanfunctions
  #include latent.stanfunctions
  #include families.stanfunctions
}
data {
  int<lower=1> family;                   // its place in families.stanfunctions
  int<lower=1> J;                        // latent functions
  int<lower=1> n;                        // rows
  vector[n] y;                           // classes are numbered from 0
  vector<lower=0>[n] weights;            // of each row in the log-likelihood
  array[n] int<lower=-1, upper=1> censored;  // 1: y is a lower bound; -1: an upper one
  vector[n] shift;                       // added to each latent function: the log exposure

  int<lower=1> d;                        // inputs, the intercept first
  int<lower=1> K;                        // neurons in each network
  matrix<lower=-1, upper=1>[n, d] X;
  vector<lower=-1, upper=1>[K] signs;    // of the outer weights
  int<lower=1, upper=2> activation;      // 1: tanh; 2: max(z, 0)^2

  // The positive scalars: a variation and a gain for each network, theta, and any relevances.
  int<lower=0> n_theta;
  int<lower=0, upper=d - 1> n_relevances;  // 0, or one for each input but the intercept
  array[2 * J + n_theta + n_relevances] int<lower=0, upper=1> learn;
  vector<lower=0>[size(learn)] centre;   // the value if fixed, the prior's median if learned
  vector<lower=0>[size(learn)] log_sd;   // the prior's sd of the logarithm
  real<lower=0> gain_penalty;            // 1 / the gains' soft ceiling, or 0 for none

  int<lower=0, upper=d> p;               // inputs that the lines take
  matrix<lower=0>[p, J] line_sd;         // beta ~ Normal(0, line_sd .* r)
  real<lower=d> radius_shape;            // d for the Laplace prior; for the ball, d + 1 or more

  // These affect the sampler's speed, and not the posterior. See latent.stanfunctions.
  int<lower=0> directions;
  matrix[directions, d + (radius_shape > d)] squeeze;
  int<lower=0, upper=p> q;
  array[J] matrix[q, q] line_root;       // from free_line to line, in the first q places
  matrix[p - q, J] line_scale;           // and in the others
  array[J] matrix[q, q] projection;
  matrix[n, J] information;
  real<lower=0> tolerance;               // rounding error allowed in f; 0 asks for double precision
  int<lower=0, upper=1> has_noise;       // if so, the tolerance is in units of theta[1]

  real<lower=0> rho;                     // the precision of xi given w, or 0 for the posterior
  matrix[rho > 0 ? K : 0, d] Xt_xi;      // row k is X' xi_k
}
transformed data {
  array[size(slow_rows(family, censored))] int slow = slow_rows(family, censored);
  vector[n] quick_weights = weights;
  quick_weights[slow] = zeros_vector(size(slow));
  vector[q] origin = zeros_vector(q);
  matrix[d, d] gram = rho > 0 ? crossprod(X) : rep_matrix(0, d, d);
  int ridges = J * (bends(squeeze) && p + n_relevances == 0);  // a line leaves none to follow
  real inner = inner_variance(X);
  // Each scalar's place among the learned ones followed by all the centres.
  array[size(learn)] int place;
  array[sum(learn)] int learned;
  for (i in 1 : size(learn)) {
    place[i] = learn[i] ? sum(learn[1 : i]) : sum(learn) + i;
    if (learn[i]) {
      learned[place[i]] = i;
    }
  }
}
parameters {
  matrix[J * K, d + (radius_shape > d)] u;  // the weights are to_weights(squeezed(u, squeeze), d)
  vector[sum(learn)] log_scalars;        // of those that are learned; with the bend, see off_ridge
  matrix[p, J] free_line;
}
model {
  vector[sum(learn)] logs = off_ridge(log_scalars, learn, ridges, inner, activation);
  vector[size(learn)] scalars = append_row(exp(logs), centre)[place];
  vector[n_theta] theta = scalars[2 * J + 1 : 2 * J + n_theta];
  vector[d] r = append_row(ones_vector(d - n_relevances), tail(scalars, n_relevances));
  matrix[2, J] own = to_matrix(scalars[1 : 2 * J], 2, J);
  matrix[p, J] line;
  for (j in 1 : J) {
    line[ : , j] = r[1 : p] .* append_row(expansion(line_root[j], 1, free_line[1 : q, j], origin),
                                          line_scale[ : , j] .* tail(free_line[ : , j], p - q));
  }
  matrix[n + p + 1, J] whole
    = networks(u, squeeze, radius_shape, own[1]', r * own[2], line, X, shift, information,
               projection, signs, activation, has_noise ? tolerance * theta[1] : tolerance);

  logs ~ normal(log(centre[learned]), log_sd[learned]);
  target += sum(whole[n + p + 1]) - dot_self(gain_penalty * own[2]);
  for (j in 1 : J) {
    target += normal_lupdf(whole[n + 1 : n + p, j] ./ r[1 : p] | 0, line_sd[ : , j]);
  }
  target += quick_rows(family, y, whole, theta, quick_weights);
  target += listed_rows(family, y, whole, theta, weights, censored, slow);
  if (rho > 0) {
    target += log_coupling(u, squeeze, Xt_xi, gram, rho);
  }
}
generated quantities {
  matrix[p, J] beta;                     // over r
  if (p > 0) {
    vector[size(learn)] scalars = append_row(exp(log_scalars), centre)[place];
    vector[d] r = append_row(ones_vector(d - n_relevances), tail(scalars, n_relevances));
    matrix[2, J] own = to_matrix(scalars[1 : 2 * J], 2, J);
    for (j in 1 : J) {
      beta[ : , j] = r[1 : p] .* append_row(expansion(line_root[j], 1, free_line[1 : q, j], origin),
                                            line_scale[ : , j] .* tail(free_line[ : , j], p - q));
    }
    beta = networks(u, squeeze, radius_shape, own[1]', r * own[2], beta, X, shift, information,
                    projection, signs, activation, 0)[n + 1 : n + p] ./ rep_matrix(r[1 : p], J);
  }
}
