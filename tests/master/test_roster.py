from byzmd.master.core.roster import Roster, Seat


def test_a_worker_that_left_returns_to_its_seat_and_its_evidence():
    roster = Roster()
    assert [roster.seat(Seat(name, 100)) for name in "ab"] == [0, 1]
    roster.vacate(0)
    assert roster.seat(Seat("c", 0), late=True) == 2
    assert roster.seat(Seat("a", 5), late=True) == 0
    seating = roster.seating()
    assert seating.joined.tolist() == [False, False, True]
    assert seating.overlap(10).tolist() == [2, 0.1, 0]


def test_a_seat_that_is_handed_over_starts_afresh():
    roster = Roster()
    for name in "ab":
        roster.seat(Seat(name, 0))
    roster.vacate(0)
    roster.hand_over(0, "c")
    assert roster.seat(Seat("c", 0), late=True) == 0 and roster.find("a") is None
    first = roster.seating()
    roster.introduce()
    assert first.joined.tolist() == [True, False] and not roster.seating().joined.any()
    assert Roster(roster.stored()).seating().names == ["c", "b"]
