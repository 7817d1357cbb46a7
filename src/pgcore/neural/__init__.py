"""Networks that are trained on minibatches, in single precision."""
