"""Steady light that the user sets between runs. It ends by itself, and counts towards the sample's dose."""

import time
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING

from evrig.protocols.doses import DoseBook
from evrig.protocols.light import DRIVER_MARGIN_S, Cutoff, route_light

if TYPE_CHECKING:
    from evrig.protocols.station import Station

IDLE_S = 120  # light that nobody has touched for this long goes off
BOOKING_INTERVAL_S = 10  # bounds what a crash takes from the sample's dose


class HandLight:
    """`note_darkness` and `count_dose` are for any thread, the rest for the rig process's main one."""

    def __init__(self, station: "Station") -> None:
        self._station = station
        self.excitation_mw_mm2 = 0.0
        self._cutoff = Cutoff(self._put_out)
        self.is_stuck = False  # the cutoff could not put it out
        self._book = DoseBook("", station.rig.simulated)
        self.runs_mj_mm2: dict[Path, float] = {}  # stands in for the book while the sample has no name
        self._counting = RLock()
        self._booked_mj_mm2 = self._unbooked_mj_mm2 = 0.0
        self._counted_at = self._booked_at = self._set_at = time.perf_counter()

    def set(self, excitation_mw_mm2: float) -> None:
        station, rig = self._station, self._station.rig
        rig.limits.check_current(rig.current_a(excitation_mw_mm2))
        devices = station.devices
        if not excitation_mw_mm2:
            devices.darken()
            self.note_darkness()
            return
        try:
            self._cutoff.arm(IDLE_S)
            route_light(devices, (rig.light_path and devices.light_path.selected()) or "frames", None)
            station.check()
            self._cutoff.arm(IDLE_S)
            self.count_dose()
            self._set_at = time.perf_counter()
            devices.light.shine_for(rig.current_a(excitation_mw_mm2), 2 * IDLE_S + DRIVER_MARGIN_S)
            self.excitation_mw_mm2 = excitation_mw_mm2
            station.check()  # "all off" may have come while the LED was being told
        except BaseException:
            devices.darken()
            self.note_darkness()
            raise
        station.live.report()

    def touch(self) -> None:
        """The LED driver counts the time too. It blinks when it starts again, so that is done seldom."""
        if not self.excitation_mw_mm2:
            return
        if time.perf_counter() - self._set_at <= IDLE_S:
            self._cutoff.arm(IDLE_S)
        else:  # its front panel or its interlock may have put it out, and then it stays out
            self.set(self.excitation_mw_mm2 if self._station.devices.light.is_lit() else 0)

    def let_go(self) -> None:
        """Once the LED is dark, or as its devices are closed."""
        self._cutoff.disarm()
        self.note_darkness()

    def note_darkness(self) -> None:
        with self._counting:
            self.count_dose()
            self.excitation_mw_mm2, self.is_stuck = 0.0, False
        self._station.live.report()

    def name_sample(self, name: str) -> None:
        """Light that was given before any name was entered goes to the first."""
        with self._counting:
            self.count_dose(book=True)
            before, self._book = self._book.sample, DoseBook(name, self._station.rig.simulated)
            if self._book.sample != before:
                self.runs_mj_mm2.clear()
            self.read_book()

    def read_book(self) -> None:
        with self._counting:
            book = self._book
            self._booked_mj_mm2 = book.total_mj_mm2() if book.sample else sum(self.runs_mj_mm2.values())
        self._station.live.report()

    def count_dose(self, book: bool = False) -> float:
        """The sample's, up to now."""
        with self._counting:
            since, self._counted_at = self._counted_at, time.perf_counter()
            self._unbooked_mj_mm2 += self.excitation_mw_mm2 * (self._counted_at - since)
            due = (
                book or not self.excitation_mw_mm2 or self._counted_at - self._booked_at > BOOKING_INTERVAL_S
            )
            if due and self._unbooked_mj_mm2 and self._book.sample:
                given_mj_mm2, self._unbooked_mj_mm2 = self._unbooked_mj_mm2, 0.0
                self._booked_mj_mm2, self._booked_at = self._booked_mj_mm2 + given_mj_mm2, self._counted_at
                try:
                    self._book.add_by_hand(given_mj_mm2)
                except OSError as error:
                    self._station.show_problem(f"the sample's dose cannot be kept: {error}")
            return self._booked_mj_mm2 + self._unbooked_mj_mm2

    def _put_out(self) -> None:
        if not self.excitation_mw_mm2:
            return
        if self._station.darken():
            self._station.show_problem(f"The light was untouched for {IDLE_S:g} s, and is off now.")
        else:
            self.is_stuck = True
