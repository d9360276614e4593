"""stochtree's own probit model, set up as ours is: the reference for tests and the benchmark."""

from stochtree import BARTModel, OutcomeModel


def fit_reference(bart, values, positive):
    model = BARTModel()
    model.sample(
        values,
        positive.astype(float),
        num_gfr=0,
        num_burnin=bart.burn_in,
        num_mcmc=bart.draws,
        general_params={
            "outcome_model": OutcomeModel(outcome="binary", link="probit"),
            "sample_sigma2_global": False,
            "random_seed": 1,
        },
        mean_forest_params={
            "num_trees": bart.trees,
            "sample_sigma2_leaf": False,
            "sigma2_leaf_init": (3 / bart.k) ** 2 / bart.trees,
        },
    )
    return model
