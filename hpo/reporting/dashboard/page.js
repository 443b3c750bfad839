// What patches.toml calls. It is served in front of optuna-dashboard's bundle.
const hpo = {
  root: location.pathname.match(/^(.*)\/dashboard(\/|$)/)[1],
  studies: {},
  colours: {Paused: "#9c6ade", Pruned: "#a9b2be", Running: "#238551", Complete: "#2563a8", Infeasible: "#d9730d"},

  keep(id, study) {
    hpo.studies[id] = study;
    return study.hpo;
  },
  names: (trials) => hpo.studies[trials[0]?.study_id]?.objective_names,
  step: (trials) => hpo.studies[trials[0]?.study_id]?.hpo.step ?? "Step",
  symbols: (trials) => trials.map((trial) => (trial.state === "Complete" ? "circle" : "circle-open")),
  html: (text) => ({className: "hpo", dangerouslySetInnerHTML: {__html: text ?? ""}}),
  unsure: (shares) => shares.some((each) => each.length) ? [] :
    [{text: "Too little evidence yet", showarrow: false, xref: "paper", yref: "paper", x: 0.5, y: 0.5}],

  // One line for each state, broken between trials: a trace for each trial takes seconds to draw.
  curves(trials) {
    const kind = (trial) => (trial.constraints.some((over) => over > 0) ? "Infeasible" : trial.state);
    return Object.entries(hpo.colours).flatMap(([name, color]) => {
      const own = trials.filter((trial) => kind(trial) === name && trial.intermediate_values.length);
      const along = (read) => own.flatMap((t) => [...t.intermediate_values.map((p) => read(p, t)), null]);
      const dotted = own.filter((t, n) => n < 300 || t.intermediate_values.length === 1);
      const ends = (read) => dotted.map((t) => read(t.intermediate_values.at(-1), t));
      const trace = (points, mode) => ({
        x: points((point) => point.step),
        y: points((point) => point.value),
        text: points((_, trial) => `Trial ${trial.number}`),
        name, mode, legendgroup: name, showlegend: mode === "markers", line: {color, width: 1},
        marker: {color, symbol: name === "Complete" ? "circle" : "circle-open"},
      });
      return own.length ? [trace(along, "lines"), trace(ends, "markers")] : [];
    });
  },
};
