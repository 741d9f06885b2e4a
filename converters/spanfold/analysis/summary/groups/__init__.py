"""Sorts records into groups: a user's, blocks of the model, or kinds of operation. See docs/groups.md."""

from spanfold.analysis.summary.groups.assign import Sorter, shared_question
from spanfold.analysis.summary.groups.rules import QUESTIONS, Groups, Rules, built_in, load

__all__ = ["QUESTIONS", "Groups", "Rules", "Sorter", "built_in", "load", "shared_question"]
