(** A replay can always give a thread its next action, unless that thread is blocked ([advances_or_blocked]). *)

From Coq Require Import ZArith Bool Lia List.
From Cuq Require Export Kernel.Progress Witness.Check.
From Cuq Require Import Witness.Consistency Proof.Transitions.
Import ListNotations.
Local Open Scope Z_scope.

(** It overlooks no write, and is no shuffle of a whole block, in which several threads have one lane. *)
Definition is_ordinary (x : entry) : bool :=
  match missed x, act x with _ :: _, _ | _, Arrived _ WholeBlock CShuffle _ _ => false | _, _ => true end.

Definition latest_byte (L : launch) (log : list entry) (p : place) (offset : Z) : Z :=
  byte_from L p offset (hd_error (filter (writes_at p offset) log)).

Lemma returned_is_last c from actions now : runs c from actions now -> In Returned actions ->
  exists earlier, actions = earlier ++ [Returned].
Proof.
  intros running (earlier & [| next rest] & whole)%in_split; [eauto|].
  now destruct (runs_adjacent _ _ _ _ running _ _ _ _ whole).
Qed.

Section Log.
  Variable L : launch.

  Lemma latest_ends_trace log t : valid L log ->
    match latest log t with
    | Some x => In x log /\ who x = t /\ exists earlier, trace_in log t = earlier ++ [act x] /\ index x = length earlier
    | None => trace_in log t = []
    end.
  Proof.
    induction 1 as [| x past _ IH next]; [easy|]. unfold latest in *. cbn [find trace_in].
    destruct (same_thread_spec (who x) t) as [<- |]; [| destruct (find _ _); cbn; tauto].
    split; [now left|]. split; [easy|]. eexists. split; [reflexivity | apply next].
  Qed.

  Lemma joined_how past x m : follows L past x -> joined x = Some m ->
    exists s g c own lane, act x = Arrived s g c own lane /\
      m = meeting_of (who x) s g (arrivals g (trace_in past (who x))).
  Proof.
    intros proper%arrival_proper named. unfold arrives_properly in proper. destruct (act x); try congruence.
    do 5 eexists. split; [reflexivity | intuition congruence].
  Qed.

  Lemma round_is_over log (y : entry) s g n : valid L log -> In y log -> joined y = Some (meeting_of (who y) s g n) ->
    (n < arrivals g (trace_in log (who y)))%nat.
  Proof.
    induction 1 as [| x past _ IH next]; [easy|]. unfold arrivals in *. cbn [trace_in]. intros [-> | older] named.
    - destruct (joined_how _ _ _ next named) as (s' & h & c & own & lane & -> & (-> & -> & _)%same_meeting).
      rewrite (proj2 (same_thread_iff _ _) eq_refl), filter_app, app_length. cbn. destruct (group_eq_dec h h); [| easy].
      unfold arrivals. cbn. lia.
    - specialize (IH older named). destruct (same_thread _ _); rewrite ?filter_app, ?app_length; lia.
  Qed.

  Lemma one_offer_a_lane log t s mask c n lane : valid L log ->
    (length (filter (fun o => (fst o =? lane)%Z) (offers_in log (meeting_of t s (Lanes mask c) n))) <= 1)%nat.
  Proof.
    set (m := meeting_of _ _ _ _). unfold offers_in. induction 1 as [| x past ok IH next]; [cbn; lia|]. cbn [filter].
    destruct (joins_in m x) eqn:came; [apply joins_in_iff in came | easy]. cbn [map filter offer_of fst].
    destruct (Z.eqb_spec (lane_of (who x)) lane) as [same_lane |]; [| easy].
    destruct (filter _ (map _ _)) as [| o rest] eqn:others; [easy | exfalso].
    pose proof (in_eq o rest) as found. rewrite <- others in found.
    apply filter_In in found as [(y & <- & [listed also%joins_in_iff]%filter_In)%in_map_iff its_lane%Z.eqb_eq].
    destruct (past_of L past y ok listed) as (before_ & _ & earlier_ & _).
    destruct (joined_how _ _ _ next came) as (s1 & g & ? & ? & ? & _ & mine).
    destruct (joined_how _ _ _ earlier_ also) as (s2 & h & ? & ? & ? & _ & theirs).
    assert (who y = who x) as one_thread.
    { generalize (proj1 (by_launched _ _ _ next)), (proj1 (by_launched _ _ _ earlier_)).
      destruct g, h; try discriminate. injection mine. injection theirs. cbn in its_lane. unfold warp_of, lane_of in *.
      destruct (who x) as [? ? a], (who y) as [? ? b]. cbn in *. intros. f_equal; try congruence.
      rewrite (Z.div_mod a 32), (Z.div_mod b 32) by easy. congruence. }
    rewrite mine, <- one_thread in also. apply (round_is_over past) in also; auto. lia.
  Qed.

  Lemma still_there_or_left log (z : entry) m : valid L log -> In z log -> joined z = Some m ->
    latest log (who z) = Some z \/ exists y, In y log /\ departed y = Some m.
  Proof.
    intros ok listed named. destruct (past_of L log z ok listed) as (? & _ & proper & _).
    destruct (joined_how _ _ _ proper named) as (s & g & c & own & lane & arrived & _). clear proper.
    induction ok as [| y past _ IH next]; [easy|]. unfold latest in *. cbn [find].
    destruct listed as [-> | [last | (other & ? & ?)]%IH].
    - rewrite (proj2 (same_thread_iff _ _) eq_refl). now left.
    - destruct (same_thread_spec (who y) (who z)) as [same |]; [right | now left]. exists y. split; [now left|].
      rewrite <- same in last. apply (departure_proper _ _ _ next _ _ _ _ _ _ _ last arrived named).
    - right. exists other. cbn. auto.
  Qed.
End Log.

Lemma assemble_fits (byte_at : Z -> Z) first width : (forall offset, 0 <= byte_at offset < 256) ->
  fits (8 * width) 0 = true -> fits (8 * width) (assemble (map byte_at (range first width))) = true.
Proof.
  unfold fits, range. rewrite !andb_true_iff, !Z.leb_le, !Z.ltb_lt. intros small [_ wide].
  destruct (Z.lt_ge_cases width 0); [rewrite Z.pow_neg_r in wide; lia|].
  rewrite Z.pow_mul_r, <- (Z2Nat.id width), Nat2Z.id by lia. revert first.
  induction (Z.to_nat width) as [| more IH]; intros first; [easy|]. rewrite Nat2Z.inj_succ, Z.pow_succ_r by lia.
  specialize (IH (Z.succ first)). specialize (small first). unfold assemble in *. cbn [upwards map fold_right].
  change (2 ^ 8) with 256 in *. lia.
Qed.

Section World.
  Variables (code : stmt) (L : launch) (w : world).
  Hypothesis memory_holds_bytes : forall p offset, 0 <= memory L p offset < 256.
  Hypothesis so_far : sound code L w.
  Local Notation log := (logged w).
  Local Notation X := (execution_of L log).

  Let ok := log_is_valid _ _ _ so_far.

  Lemma last_entry_is t : last_entry (progress_of w t) = latest log t.
  Proof. eapply last_is_latest, so_far. Qed.

  Lemma returned_is_latest t : In Returned (trace_in log t) -> exists x, latest log t = Some x /\ act x = Returned.
  Proof.
    intros [earlier whole]%(returned_is_last _ _ _ _ (really_runs _ _ _ _ _ (threads_up_to_date _ _ _ so_far t))).
    generalize (latest_ends_trace L log t ok). rewrite whole.
    destruct (latest log t) as [x |]; [| now destruct earlier].
    intros (_ & _ & ? & []%app_inj_tail & _). eauto.
  Qed.

  (** * Blocked threads *)

  Definition is_absent (m : meeting) (u : thread) : bool :=
    awaits m u && negb match last_entry (progress_of w u) with Some y => is_return (act y) || joins_in m y | None =>
      false end.

  Definition is_blocked (t : thread) : bool :=
    match option_map joined (last_entry (progress_of w t)) with
    | Some (Some m) => negb (lookup (over (meetings_so_far w)) (meeting_key m)) && any (is_absent m) (candidates L m)
    | _ => false
    end.

  Lemma candidates_launched t s g n u : launched L t -> In u (candidates L (meeting_of t s g n)) -> launched L u.
  Proof.
    intros (_ & ? & ?). pose proof (Z.div_pos (rank t) 32). unfold launched.
    destruct g; cbn [meeting_of candidates]; intros (r & <- & ?%in_range)%in_map_iff; unfold warp_of in *;
      cbn [gpu block rank]; lia.
  Qed.

  Lemma is_blocked_sound t : is_blocked t = true -> blocked X t.
  Proof.
    unfold is_blocked. rewrite last_entry_is. generalize (latest_ends_trace L log t ok).
    destruct (latest log t) as [x |]; [| easy]. cbn [option_map]. destruct (joined x) as [m |] eqn:named; [| easy].
    intros (listed & <- & earlier & whole & position) [open%negb_true_iff (u & near & absent)%any_iff]%andb_prop.
    apply andb_prop in absent as [awaited away%negb_true_iff]. rewrite last_entry_is in away.
    destruct (joined_arrival L log ok x m listed named) as (s & g & n & arrived & is_m). exists u.
    cbn [trace execution_of].
    split; [| intros (y & last & returned)%returned_is_latest; now rewrite last, returned in away].
    replace (Event _ _) with (event_of x) by (rewrite whole, last_length, <- position; unfold who, index;
      now destruct (event_of x)).
    exists s, g, n. split; [easy|]. split; [| split; [apply (awaits_iff _ s _ n); now subst m|]].
    { subst m. revert near. apply candidates_launched. now destruct (past_of L log x ok listed) as (? & _ & [] & _). }
    intros f of_u joining. pose proof (joins_same_meeting L log ok _ _ _ joining) as same.
    rewrite (entry_at_listed L _ ok x listed), named in same.
    destruct joining as (_ & _ & s' & n' & _ & [also _]%arrival_joined & _); [| easy].
    destruct (still_there_or_left L log _ m ok also same) as [last | (y & ? & ?)].
    - rewrite who_entry_at, of_u in last. now rewrite last, (proj2 (joins_in_iff _ _) same), orb_true_r in away.
    - now rewrite (departures_tracked _ _ _ (meetings_tracked _ _ _ so_far) y) in open.
  Qed.

  (** * The others *)

  Hypothesis all_ordinary : Forall (fun x => is_ordinary x = true) log.

  Lemma can_depart t : is_blocked t = false -> exists leaving taken,
    depart L (meetings_so_far w) (fun u => last_entry (progress_of w u)) (last_entry (progress_of w t)) = Some
      (leaving, taken) /\
    forall m, leaving = Some m -> exists y : entry, In y log /\ who y = t /\ joined y = Some m.
  Proof.
    unfold is_blocked, depart. rewrite last_entry_is. generalize (latest_ends_trace L log t ok).
    destruct (latest log t) as [x |]; [intros (listed & own & _) | now exists None, 0]. cbn [option_map].
    destruct (joined x) as [m |] eqn:named; [| exists None, 0; now destruct (act x)].
    destruct (past_of L log x ok listed) as (past & _ & proper & _).
    destruct (joined_how L _ _ _ proper named) as (s & g & c & offer & lane & arrived & is_m). rewrite arrived.
    intros free.
    replace (_ || _) with true.
    2: { destruct (lookup _ _); [easy|]. symmetry. apply forallb_forall. intros u near. apply not_false_is_true.
         intros [away awaited%negb_false_iff]%orb_false_iff. cbn [negb andb] in free.
         rewrite (proj2 (any_iff _ _)) in free; [easy|]. exists u. unfold is_absent. now rewrite awaited, away. }
    rewrite (offers_tracked _ _ _ (meetings_tracked _ _ _ so_far)).
    destruct (received _ _ _ _) as [v |] eqn:got; [exists (Some m), v; split; [easy | intros ? [= <-];
      eauto] | exfalso].
    pose proof (proj1 (Forall_forall _ _) all_ordinary x listed) as ordinary. unfold is_ordinary in ordinary.
    rewrite arrived in ordinary. destruct c; try discriminate. destruct g as [| mask what]; [now destruct (missed x)|].
    generalize (one_offer_a_lane L log (who x) s mask what (arrivals (Lanes mask what) (trace_in past
      (who x))) lane ok).
    rewrite <- is_m. cbn [received] in got. destruct (filter _ _) as [| ? []]; try discriminate. cbn. lia.
  Qed.

  Definition latest_value (f : footprint) : Z := assemble (map (latest_byte L log (place_of f)) (offsets f)).

  Lemma view_is_latest f : let v := view_of L (writes_so_far w) (Zpos (clock w)) f in
    unseen v = [] /\ value_seen v = latest_value f.
  Proof.
    assert (Back : forall offset, look_back (Zpos (clock w)) (lookup (writes_so_far w) (cell (place_of f) offset)) =
                                  ([], hd_error (filter (writes_at (place_of f) offset) log))).
    { intros offset. rewrite (writes_indexed _ _ _ so_far). destruct (filter _ _) as [| y rest] eqn:writes_; [easy|].
      pose proof (in_eq y rest) as found. rewrite <- writes_ in found.
      apply filter_In, proj1, (clock_ahead _ _ _ so_far) in found.
      cbn [look_back]. now rewrite (proj2 (Z.leb_le _ _)) by lia. }
    unfold latest_value. cbn [view_of unseen value_seen]. rewrite map_map. split.
    - induction (offsets f) as [| o rest IH]; [easy|]. cbn [map flat_map fst snd]. now rewrite Back.
    - f_equal. apply map_ext. intros offset. cbn [fst snd]. now rewrite Back.
  Qed.

  Definition reads_latest (t : thread) (a : action) : Prop :=
    match a with
    | Accessed _ (Read | Atom | Red) _ b offset width read _ =>
      read = latest_value (Footprint (place_for t b) offset width)
    | _ => True
    end.

  Lemma latest_value_fits f : fits (8 * width_of f) 0 = true -> fits (8 * width_of f) (latest_value f) = true.
  Proof.
    apply assemble_fits. intros offset. unfold latest_byte, byte_from.
    destruct (hd_error _) as [y |]; [destruct (what y) |]; auto using byte_of_range; lia.
  Qed.

  Lemma takes_step t now probe after taken : step (context_of L t) now 0 = Some (Some probe, after) ->
    let v := view_for L (constant None) w t probe in
    exists a next, step (context_of L t) now match probe with Left _ => taken | _ => value_seen v end = Some (Some a,
      next) /\
      unseen v = [] /\ reads_latest t a.
  Proof.
    unfold step. destruct (todo now) as [| [[] | |] rest]; try easy; try destruct reduction;
      try destruct (fits _ 0) eqn:small; try destruct (truth _); try easy; intros [= <- _]; cbn [view_for];
      rewrite ?lookup_constant, ?(proj1 (view_is_latest _)), ?(proj2 (view_is_latest _));
      try rewrite (latest_value_fits (Footprint _ _ _) small); now do 2 eexists.
  Qed.

  Theorem advances_or_blocked t probe after : let me := progress_of w t in
    launched L t -> step (context_of L t) (current me) 0 = Some (Some probe, after) ->
    (forall s g c own lane, probe = Arrived s g c own lane -> names g t t) -> is_blocked t = false ->
    exists (x : entry) v next, advance L (constant None) w t = Some (act x, extend w me x next) /\
      step (context_of L t) (current me) v = Some (Some (act x), next) /\
      who x = t /\ what x = label_for t (act x) /\ missed x = [] /\ reads_latest t (act x).
  Proof.
    intros me running probed named (leaving & taken & departing & came)%can_depart. unfold advance.
    fold me in departing |- *.
    replace (settle _ 26 _) with (About probe (current me)) by (generalize 25%nat; intros; cbn [settle];
      now rewrite probed).
    rewrite departing. destruct (takes_step _ _ _ _ taken probed) as (a & next & stepped & fresh & latest_).
    rewrite stepped.
    set (x := Entry _ _ _ _ _ _ _ _). replace (may_join _ x) with true; [exists x; do 2 eexists; now repeat split;
      eauto|].
    pose proof (step_answers _ _ _ _ _ _ _ probed stepped) as answer. unfold may_join. cbn [joined x].
    destruct a as [| | s g c own lane | | | |]; try easy. cbn [joining].
    destruct (threads_up_to_date _ _ _ so_far t) as [past _ _ _]. fold me in past. rewrite <- arrivals_rev, past.
    set (m := meeting_of _ _ _ _). change (who x) with t.
    assert (new : forall y : entry, In y log -> who y = t -> joined y <> Some m).
    { intros y listed <- early%(round_is_over L log); auto. lia. }
    assert (awaited : awaits m t = true).
    { apply awaits_iff, (named s g c own lane). destruct probe as [? [] | | | | | |]; inversion answer; congruence. }
    rewrite awaited. symmetry. apply negb_true_iff, not_true_is_false.
    cbn [extend meetings_so_far attend over departed x].
    assert (open : lookup (over (meetings_so_far w)) (meeting_key m) <> true).
    { intros all_arrived_%(over_all_arrived _ _ _ (meetings_tracked _ _ _ so_far)).
      destruct (all_arrived_ t running awaited) as (y & listed & own_ & [also | returned]); [now apply (new y)|].
      pose proof (really_runs _ _ _ _ _ (threads_up_to_date _ _ _ so_far t)) as ran.
      destruct (returned_is_last _ _ _ _ ran) as [earlier_ whole].
      { rewrite <- returned, <- own_. eapply nth_error_In, (entry_in_trace L); easy. }
      rewrite whole in ran. unfold step in probed.
      now rewrite (proj2 (runs_last _ _ _ _ _ ran) eq_refl : todo (current me) = []) in probed. }
    destruct leaving as [other |]; [| easy]. rewrite lookup_bind.
    destruct (same_key_spec (meeting_key other) (meeting_key m)) as [->%meeting_key_injective |]; [| easy].
    destruct (came m eq_refl) as (y & ? & ? & ?). now destruct (new y).
  Qed.
End World.
