// Any family on J truncated Gaussian processes, each with a line beside it:
//   f_j = shift + terms_j * c_j,
// where the first n_scaled[j] of the terms are the covariance's eigenfunctions times the roots of
// their eigenvalues, with c ~ Normal(0, amplitude_j), and the rest are inputs, with c ~ Normal(0, 1).
functions {
  #include network.stanfunctions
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

  int<lower=0> k;
  matrix[n, k] terms;
  array[J] int<lower=1> first;           // function j takes the width[j] columns from first[j] on
  array[J] int<lower=0> width;
  array[J] int<lower=0> n_scaled;

  // The positive scalars: an amplitude for each function, then theta.
  int<lower=0> n_theta;
  array[J + n_theta] int<lower=0, upper=1> learn;
  vector<lower=0>[size(learn)] centre;   // the value if fixed, the prior's median if learned
  vector<lower=0>[size(learn)] log_sd;   // the prior's sd of the logarithm

  // These only put c on a scale that suits the sampler, from a normal approximation at the scalars
  // "guess". Along axes[j] it has unit precision, of which the amplitude gives prior_share.
  vector<lower=0>[size(learn)] guess;
  array[J] matrix[max(width), max(width)] axes;
  array[J] vector<lower=0, upper=1>[max(width)] prior_share;
  array[J] vector[max(width)] mode;
  int<lower=0, upper=1> has_noise;       // if so, the rest of the precision falls with theta[1]^2
}
transformed data {
  array[size(slow_rows(family, censored))] int slow = slow_rows(family, censored);
  vector[n] quick_weights = weights;
  quick_weights[slow] = zeros_vector(size(slow));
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
  vector[sum(learn)] log_scalars;        // of those that are learned
  vector[sum(width)] z;
}
transformed parameters {
  vector[sum(width)] coefficients;
  {
    vector[size(learn)] change = append_row(exp(log_scalars), centre)[place] ./ guess;
    for (j in 1 : J) {
      int m = width[j];
      int before = sum(width[1 : j]) - m;
      vector[m] from_rows = (1 - prior_share[j, 1 : m])
                            / (j == 1 && has_noise ? square(change[J + 1]) : 1);
      vector[m] spread = inv_sqrt(prior_share[j, 1 : m] / square(change[j]) + from_rows);
      vector[m] along = spread .* (segment(z, before + 1, m) + spread .* mode[j, 1 : m]
                                   / (j == 1 && has_noise ? square(change[J + 1]) : 1));
      coefficients[before + 1 : before + m]
        = expansion(axes[j], 1, along, zeros_vector(max(width)))[1 : m];
      jacobian += sum(log(spread));
    }
  }
}
model {
  vector[size(learn)] scalars = append_row(exp(log_scalars), centre)[place];
  matrix[n, J] f;
  for (j in 1 : J) {
    vector[width[j]] c = segment(coefficients, sum(width[1 : j]) - width[j] + 1, width[j]);
    target += normal_lpdf(head(c, n_scaled[j]) | 0, scalars[j]);
    target += std_normal_lpdf(tail(c, width[j] - n_scaled[j]) |);
    f[ : , j] = expansion(terms, first[j], c, shift);
  }
  log_scalars ~ normal(log(centre[learned]), log_sd[learned]);
  target += quick_rows(family, y, f, tail(scalars, n_theta), quick_weights);
  target += listed_rows(family, y, f, tail(scalars, n_theta), weights, censored, slow);
}
