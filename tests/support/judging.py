"""The readers and the judge, called as the product calls them."""

from doit_cuda._core.text import decode
from doit_cuda._judge import verdict
from doit_cuda._judge.policy import Policy
from doit_cuda._model.machine import Machine
from doit_cuda._model.observation import Observation
from doit_cuda._project.settings import Settings
from doit_cuda._readers import all_formats


def parse(content):
    return all_formats.read(decode(content)).runs


def facts_in(text):
    return all_formats.read(text).machine


def judge(output, machine=None, floors=None):
    return verdict.judge(Observation(output, machine or Machine()), policy=Policy(Settings(floors=floors)))
