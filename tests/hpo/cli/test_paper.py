from tests.studies import sets


def test_reproduce_marks_each_cell_and_goes_on_where_it_stopped(hpo, data):
    def cells(*flags):
        short = sets("training.epochs=4", "batch.per_epoch=20", "scoring.poses=false")
        tables = hpo("reproduce", "--only", "fast", "--data", data, "--json", *short, *flags).json
        return {cell["title"]: cell for cell in tables["lake_400"]}

    first = cells("--budget", "1s")
    assert first["Humans"]["state"] == "quoted only"
    assert first["Convolutional Siamese net"]["state"] == "not run"
    assert first["Nearest neighbour"]["accuracy"] == 87 / 400
    assert first["The fast recipe"]["state"] in ("cut short", "not run")
    done = cells()["The fast recipe"]
    assert (done["state"], done["epochs"]) == ("finished", 4)
    assert 0.5 < done["ci95"][0] < done["accuracy"]
    assert cells("--budget", "0")["The fast recipe"] == done
