"""Sorts records into groups: a user's, blocks of the model, or kinds of operation. See docs/groups.md."""

from spanfold.analysis.summary.groups.assign import group_names, shared_question
from spanfold.analysis.summary.groups.patterns import matches
from spanfold.analysis.summary.groups.rules import QUESTIONS, Groups, Rules, built_in, load

__all__ = ["QUESTIONS", "Groups", "Rules", "built_in", "group_names", "load", "matches", "shared_question"]
