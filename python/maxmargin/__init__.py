"""Fast, exact classical classifiers with scikit-learn's interface."""

from ._base import Report
from ._discriminant import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from ._linear import LinearSVC, LogisticRegression, Summary
from ._loading import load
from ._naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from ._neighbors import KNeighborsClassifier
from ._search import SVCGridSearchCV
from ._svm import SVC, NuSVC, OneClassSVM

__all__ = [
    "SVC",
    "BernoulliNB",
    "GaussianNB",
    "KNeighborsClassifier",
    "LinearDiscriminantAnalysis",
    "LinearSVC",
    "LogisticRegression",
    "MultinomialNB",
    "NuSVC",
    "OneClassSVM",
    "QuadraticDiscriminantAnalysis",
    "Report",
    "SVCGridSearchCV",
    "Summary",
    "load",
]

# Pickles name the public place of each class, so that they outlive a change of the private modules.
for _name in __all__:
    globals()[_name].__module__ = __name__
