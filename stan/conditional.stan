// The reverse conditional p(w | xi) of McDonald & Barron (arXiv 2411.17667), (53)-(54), where
// xi[i, k] | w ~ Normal(x_i . w_k, precision rho). It is log-concave in w if rho is large enough.
// One run moves several independent copies, each with its own xi, to share the cost of a launch.
functions {
  #include network.stanfunctions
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

  int<lower=1> copies;
  vector<lower=0>[copies] variation;
  vector<lower=0>[copies] gain;
  vector<lower=0>[copies] noise;
  vector<lower=0>[copies] rho;
  array[copies] matrix[K, d] Xt_xi;      // xi enters only through X' xi_k, row k here

  // These affect the sampler's speed, and not the law of w. See network.stanfunctions.
  real<lower=d + 1 - laplace> radius_shape;  // only the ball uses it
  int<lower=0> directions;               // there may be none
  array[copies] matrix[directions, d + 1 - laplace] squeeze;
  int<lower=0, upper=1> bend;
  real<lower=0> tolerance;               // see log_likelihood; 0 asks for double precision
}
transformed data {
  matrix[d, d] gram = crossprod(X);
  real shape = laplace ? d : radius_shape;
}
parameters {
  // The weights are to_weights(squeezed(u[c], squeeze[c], bend), d).
  array[copies] matrix[K, d + 1 - laplace] u;
}
model {
  for (c in 1 : copies) {
    target += log_joint(u[c], squeeze[c], bend, shape, variation[c], gain[c], noise[c], X, y, signs,
                        activation, tolerance);
    target += log_coupling(u[c], squeeze[c], bend, Xt_xi[c], gram, rho[c]);
  }
}
