from oneshot.config.schema import Config
from oneshot.training.stopping import next_result

RULE = Config.of({"recipe": "paper"}).training


def ending(errors):
    last = None
    for epoch, error in enumerate(errors, 1):
        if (last := next_result(RULE, last, epoch, error, 0)).stop:
            return last.stop, last.epoch, last.best_epoch, last.best_error


def test_twenty_epochs_without_a_lower_error_end_it_and_the_best_is_the_score():
    assert ending([0.5, 0.4, 0.3] + [0.3, 0.35] * 50) == ("patience", 23, 3, 0.3)


def test_a_gain_on_the_last_chance_renews_the_patience():
    assert ending([0.5] + [0.6] * 19 + [0.4] + [0.6] * 99) == ("patience", 41, 21, 0.4)


def test_it_never_runs_past_200_epochs():
    assert ending([1 / epoch for epoch in range(1, 300)]) == ("budget", 200, 200, 1 / 200)
