"""Draw the pictures of the tutorial: python docs/pictures/draw.py"""

from pathlib import Path

from matplotlib.figure import Figure

import ptpattern as pp

HERE = Path(__file__).parent

X, y = pp.read_table(HERE.parents[1] / "examples" / "loans.csv", target="outcome")
lender = pp.Classifier(pp.Additive(), costs={"bad": {"good": 2}}, monotone={"income": "good", "amount": "bad"})
pictures = {
    "leaderboard": lambda ax: pp.plot.leaderboard(pp.compare(X, y, preset="quick", metric="auroc"), ax=ax),
    "curve": lambda ax: pp.plot.curve(lender.fit(X, y), X, y, "income", ax=ax),
    "groups": lambda ax: pp.plot.groups(pp.cross_validate(lender, X, y, by="home").by_group, "recall_good", ax=ax),
}
for name, draw in pictures.items():
    figure = Figure((5.5, 2 if name == "groups" else 3), layout="constrained")
    draw(figure.add_subplot())
    figure.savefig(HERE / f"{name}.png", dpi=110)
