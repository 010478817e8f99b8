(** The checker of witnesses. It replays a schedule, which nobody need trust, and looks at two of
    the events. If it says [Confirmed], the kernel has a race or a divergence. *)

From Coq Require Import ZArith Bool List.
From Cuq Require Export Kernel.Safety Witness.Arranged Witness.Example Witness.Replay.
From Cuq Require Import Witness.Consistency.
Import ListNotations.
Local Open Scope Z_scope.

(** Times count events from 1. *)
Record witness := Witness {
  launched_as : example;
  schedule : list turns;
  stale_reads : list (Z * Z); (* the time of a read, and of the last write that it may see *)
  expected_sum : Z;
  first_culprit : Z;
  second_culprit : Z
}.

Inductive judgement :=
  Confirmed | LaunchNotAdmitted | Stuck (at_time : Z) | OtherValues | Inconsistent | NoViolation.

(** No theorem needs the checksum. It shows that the events replayed are those in the report. *)
Definition numbers_in (a : action) : Z :=
  match a with
  | Accessed s _ _ _ offset _ read written => Zpos s + offset + read + written
  | Fenced s _ _ => Zpos s
  | Arrived s _ _ offer _ => Zpos s + offer
  | Left v => v
  | Returned => 0
  | Failed s => Zpos s
  | Operated s _ values => fold_right Z.add (Zpos s) values
  end.

Definition checksum (log : list entry) : Z :=
  let add x sums := let running := fst sums + numbers_in (act x) in (running, snd sums + running) in
  snd (fold_right add (0, 0) log).

Definition at_time (log : list entry) (t : Z) : option entry := find (fun x => Zpos (time x) =? t) log.

Definition horizons_of (w : witness) : table (option Z) :=
  fold_left (fun all read => bind all [fst read] (Some (snd read))) (stale_reads w) (constant None).

Lemma world_executes k L w : admits k L -> sound (body k) L w -> staleness_allowed (logged w) = true ->
  arranged_in k (logged w) = true -> executes (execution_of L (logged w)) k.
Proof.
  intros allowed [ok _ running _ _] lawful arranged. split.
  - assumption.
  - now apply active_threads_launched.
  - intros t. eexists. apply running.
  - now apply log_meetings_complete.
  - now apply log_consistent.
  - now apply arranged_in_sound.
Qed.

Definition check_with (sum : list entry -> Z) (violates : list entry -> entry -> entry -> bool) (k : kernel)
    (w : witness) : judgement :=
  let L := launch_for k (launched_as w) in
  if negb (admitted k L) then LaunchNotAdmitted else
  match replay (body k) L (horizons_of w) (schedule w) with
  | inr stuck => Stuck (Zpos stuck)
  | inl final =>
      let log := logged final in
      if negb (sum log =? expected_sum w) then OtherValues else
      if negb (staleness_allowed log) then Inconsistent else
      if negb (arranged_in k log) then LaunchNotAdmitted else
      match at_time log (first_culprit w), at_time log (second_culprit w) with
      | Some x, Some y => if violates log x y then Confirmed else NoViolation
      | _, _ => NoViolation
      end
  end.

Definition check := check_with checksum.

Lemma check_with_sound sum violates k w : check_with sum violates k w = Confirmed ->
  let L := launch_for k (launched_as w) in
  exists log x y, valid L log /\ executes (execution_of L log) k /\ In x log /\ In y log /\ violates log x y = true.
Proof.
  unfold check_with. set (L := launch_for k _). set (horizons := horizons_of w).
  destruct (admitted k L) eqn:allowed; [| easy].
  pose proof (replay_sound (body k) L horizons (launch_holds_bytes _ _) (schedule w)) as replayed.
  destruct (replay _ _ _ _) as [final |]; [| easy]. pose proof (log_is_valid _ _ _ replayed) as ok. cbn [negb].
  destruct (_ =? _); [| easy]. destruct (staleness_allowed _) eqn:lawful; [| easy]. cbn [negb].
  destruct (arranged_in _ _) eqn:arranged; [| easy]. cbn [negb].
  destruct (at_time _ (first_culprit w)) as [x |] eqn:in_x; [| easy].
  destruct (at_time _ (second_culprit w)) as [y |] eqn:in_y; [| easy].
  destruct (violates _ x y) eqn:violation; [| easy]. intros _.
  apply find_some in in_x, in_y. exists (logged final), x, y. split; [easy |]. split; [| tauto].
  apply world_executes; [now apply admitted_sound | assumption..].
Qed.

Corollary check_sound violates k w : check violates k w = Confirmed ->
  exists L log x y, valid L log /\ executes (execution_of L log) k /\ In x log /\ In y log /\
    violates log x y = true.
Proof. intros confirmed%check_with_sound. eexists. exact confirmed. Qed.

(** * Races *)

Definition never_causes (log : list entry) (x y : entry) : bool :=
  if (time y <=? time x)%positive then true else unordered log x y.

Definition racing (log : list entry) (x y : entry) : bool :=
  negb (same_thread (who x) (who y)) && overlapping x y && (is_write x || is_write y) &&
  negb (mutually_strong x y) && never_causes log x y && never_causes log y x.

Definition check_race : kernel -> witness -> judgement := check racing.

Lemma never_causes_sound L log (x y : entry) : let G := graph_of (execution_of L log) in
  valid L log -> In x log -> In y log -> never_causes log x y = true -> acts G (event_of y) ->
  ~ cause G (event_of x) (event_of y).
Proof.
  intros G ok in_x in_y. unfold never_causes. destruct (Pos.leb_spec (time y) (time x)) as [order |].
  - intros _ acting caused%cause_earlier; auto. unfold earlier in caused.
    rewrite !(entry_at_listed L) in caused by easy. now apply Pos.le_nlt in order.
  - intros free. apply unordered_sound; [easy |]. now rewrite !(entry_at_listed L).
Qed.

Lemma racing_sound L log (x y : entry) : valid L log -> In x log -> In y log -> racing log x y = true ->
  race (graph_of (execution_of L log)) (event_of x) (event_of y).
Proof.
  intros ok in_x in_y. unfold racing. rewrite (node_listed L log ok x in_x), (node_listed L log ok y in_y) at 2 3 4.
  unfold race. rewrite !andb_true_iff, orb_true_iff, !negb_true_iff, <- !not_true_iff_false.
  rewrite same_thread_iff, overlapping_iff, !is_write_iff, mutually_strong_iff.
  intros [[[[[? shared] ?] ?] ?] ?]. pose proof shared as (p & offset & ?%covers_acts & ?%covers_acts).
  repeat (split; [assumption |]). split; now apply never_causes_sound.
Qed.

Theorem race_without_load_buffering k w : check_race k w = Confirmed -> ~ race_free_among no_load_buffering k.
Proof.
  intros (L & log & x & y & ok & executing & in_x & in_y & violation)%check_sound safe.
  apply (safe _ executing (log_has_no_load_buffering L log ok) (event_of x) (event_of y)). now apply racing_sound.
Qed.

Theorem race_confirmed k w : check_race k w = Confirmed -> ~ race_free k.
Proof. intros racy%race_without_load_buffering safe. apply racy. intros X executing _. now apply safe. Qed.

(** * Divergence *)

Definition waits_for_absent (log : list entry) (x y : entry) : bool :=
  match joined x with
  | Some m => awaits m (who y) && forallb (fun z : entry => negb (same_thread (who z) (who y) && joins_in m z)) log
  | None => false
  end.

Definition check_divergence : kernel -> witness -> judgement :=
  check (fun log x y => waits_for_absent log x y && waits_for_absent log y x).

Lemma waits_for_absent_sound L log (x y : entry) : valid L log -> In x log -> In y log ->
  waits_for_absent log x y = true -> misses (execution_of L log) (event_of x) (who y).
Proof.
  intros ok in_x in_y. unfold waits_for_absent. destruct (joined x) as [m |] eqn:named; [| easy].
  rewrite andb_true_iff, forallb_forall. intros [awaited absent].
  destruct (joined_arrival L log ok x m in_x named) as (s & g & n & arrived & is_m). exists s, g, n.
  split; [easy |]. split; [now destruct (past_of L log y ok in_y) as (? & _ & [] & _) |].
  split; [apply (awaits_iff _ s _ n); now subst m |]. intros f of_y joining.
  pose proof (joins_same_meeting L log ok _ _ _ joining) as same.
  rewrite (entry_at_listed L _ ok x in_x), named in same.
  destruct joining as (_ & _ & s' & n' & _ & [listed _]%arrival_joined & _); [| easy].
  specialize (absent _ listed). rewrite who_entry_at in absent.
  now rewrite (proj2 (same_thread_iff _ _) of_y), (proj2 (joins_in_iff _ _) same) in absent.
Qed.

Theorem divergence_confirmed k w : check_divergence k w = Confirmed -> ~ divergence_free k.
Proof.
  intros (L & log & x & y & ok & executing & in_x & in_y & [? ?]%andb_true_iff)%check_sound safe.
  apply (proj2 (safe _ executing) (event_of x) (event_of y)). split; now apply waits_for_absent_sound.
Qed.
