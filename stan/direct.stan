// The posterior (18) of the one-hidden-layer network of McDonald & Barron (arXiv 2411.17667).
// The paper's model has gain 1, and the variation and the noise fixed.
functions {
  #include network.stanfunctions
  #include ridge.stanfunctions
}
data {
  int<lower=1> n;                        // rows
  int<lower=1> d;                        // inputs, counting the intercept
  int<lower=1> K;                        // neurons
  matrix<lower=-1, upper=1>[n, d] X;
  vector[n] y;
  vector<lower=-1, upper=1>[K] signs;    // of the outer weights
  int<lower=1, upper=2> activation;      // 1: tanh; 2: max(z, 0)^2
  int<lower=0, upper=1> laplace;         // the weights' prior; 0: uniform on the ball; 1: Laplace

  // These affect the sampler's speed, and not the posterior. See network.stanfunctions.
  real<lower=d + 1 - laplace> radius_shape;  // only the ball uses it
  int<lower=0> directions;               // there may be none
  matrix[directions, d + 1 - laplace] squeeze;
  int<lower=0, upper=1> bend;
  real<lower=0> tolerance;               // see log_likelihood; 0 asks for double precision

  // The three scalars, in the order variation, gain, noise.
  array[3] int<lower=0, upper=1> learn;
  vector<lower=0>[3] centre;             // the value if fixed, the prior's median if learned
  real<lower=0> prior_log_sd;
  real<lower=0> gain_penalty;            // 1 / the gain's soft ceiling, or 0 for none

  // The power of the last row's likelihood: 1, unless a sequential sampler is easing that row in.
  real<lower=0, upper=1> last_power;
}
transformed data {
  matrix[1, d] last_x = X[n : n];
  vector[1] last_y = y[n : n];
  real shape = laplace ? d : radius_shape;
  real inner = inner_variance(X);
  array[sum(learn)] int learned;
  for (i in 1 : 3) {
    if (learn[i]) {
      learned[sum(learn[1 : i])] = i;
    }
  }
}
parameters {
  matrix[K, d + 1 - laplace] u;          // the weights are to_weights(squeezed(u, squeeze, bend), d)
  vector[sum(learn)] log_scalars;        // of those that are learned; with the bend, see off_ridge
}
model {
  vector[sum(learn)] logs = off_ridge(log_scalars, learn, bend, inner, activation);
  // Not by assigning into a copy of centre: under --O1, CmdStan 2.39 then overwrites centre itself.
  real variation = learn[1] ? exp(logs[1]) : centre[1];
  real gain = learn[2] ? exp(logs[1 + learn[1]]) : centre[2];
  real noise = learn[3] ? exp(logs[sum(learn)]) : centre[3];

  logs ~ normal(log(centre[learned]), prior_log_sd);
  if (learn[2]) {
    target += -square(gain_penalty * gain);
  }
  target += log_joint(u, squeeze, bend, shape, variation, gain, noise, X, y, signs, activation,
                      tolerance);
  if (last_power < 1) {
    target += (last_power - 1) * log_likelihood(u, squeeze, bend, variation, gain, noise, last_x,
                                                last_y, signs, activation, tolerance);
  }
}
