"""Faults in a few bits of some words, or in a few items of some shuffles, are found and named."""

import numpy as np
import pytest
from scipy import stats

import workbench as wb

from support import failed


@pytest.fixture
def g():
    return np.random.default_rng(0)


@pytest.mark.parametrize("copied", [False, True])
def test_a_bit_that_is_off_in_one_stretch_is_found(g, copied):
    words = g.integers(2**32, size=40_000)
    part = words[31_000:31_600]
    part[:] = part & ~(1 << 13) | (part >> 20 & copied) << 13
    sound = g.integers(2**32, size=40_000)
    for law in (wb.laws.Bits(32), stats.randint(0, 2**32)):
        assert "digit-drift" in failed(wb.check(words, law))
    assert "digit-drift" in failed(wb.compare(words, sound))


def test_three_bits_that_are_tied_in_one_stretch_are_named(g):
    words = g.integers(2**32, size=100_000)
    part = words[97_000:98_000]
    part[:] = part & ~(1 << 13) | ((part >> 20 ^ part >> 3) & 1) << 13
    finding = wb.check(words, wb.laws.Bits(32))["digit-drift"]
    assert (finding.status, "bits 3, 13 and 20" in finding.message) == ("fail", True)


def test_an_item_that_keeps_to_one_place_for_a_spell_is_named(g):
    decks = g.permuted(np.tile(np.arange(1, 7), (20_000, 1)), axis=1)
    for deck in decks[7000:7200]:
        other = np.argmax(deck == 5)
        deck[[2, other]] = deck[[other, 2]]
    law = wb.laws.Permutation(6, start=1)
    finding = wb.check(decks, law)["spells"]
    assert (finding.status, "item 5 comes at position 2" in finding.message) == ("fail", True)
    assert "spells" not in {row.name for row in wb.check(decks, law, ordered=False).findings}


def test_a_spell_of_even_shuffles_is_named(g):
    decks = g.permuted(np.tile(np.arange(8), (5000, 1)), axis=1)
    spell = decks[1000:1300]
    is_odd = np.linalg.det(np.eye(8)[spell]) < 0
    spell[is_odd, :2] = spell[is_odd, 1::-1]
    finding = wb.check(decks, wb.laws.Permutation(8))["spells"]
    assert (finding.status, "odd number of swaps" in finding.message) == ("fail", True)


def test_one_item_at_one_place_of_a_long_deck_is_named(g):
    decks = g.permuted(np.tile(np.arange(300), (300, 1)), axis=1)
    for deck in decks[::10]:
        other = np.argmax(deck == 138)
        deck[[219, other]] = deck[[other, 219]]
    finding = wb.check(decks, wb.laws.Permutation(300))["placements"]
    assert (finding.status, "item 138 at position 219" in finding.message) == ("fail", True)


def test_two_items_that_stick_together_are_named(g):
    decks = g.permuted(np.tile(np.arange(52), (500, 1)), axis=1)
    for deck in decks[:150]:
        after = (np.argmax(deck == 30) + 1) % 52
        other = np.argmax(deck == 7)
        deck[[after, other]] = deck[[other, after]]
    finding = wb.check(decks, wb.laws.Permutation(52))["neighbours"]
    assert (finding.status, "item 7 comes right after item 30" in finding.message) == ("fail", True)


def test_two_shuffles_that_are_nearly_the_same_are_named(g):
    decks = g.permuted(np.tile(np.arange(52), (500, 1)), axis=1)
    decks[222] = np.r_[decks[5, :32], g.permutation(decks[5, 32:])]
    finding = wb.check(decks, wb.laws.Permutation(52))["near-copies"]
    assert (finding.status, "row 5 and row 222" in finding.message) == ("fail", True)
