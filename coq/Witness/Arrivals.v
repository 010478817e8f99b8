(** Who has come to each meeting during a replay, and what each thread receives there. *)

From Coq Require Import ZArith Bool Lia List.
From Cuq Require Export Witness.Log.
Import ListNotations.
Local Open Scope Z_scope.

Register Inline andb.
Register Inline orb.

(** * Values *)

(** A shuffle from an absent lane may give anything; here it gives 0. *)
Definition received (c : collective) (own lane : Z) (offers : list (Z * Z)) : option Z :=
  let combine (op : Z -> Z -> Z) (unit : Z) := Some (fold_right op unit (map snd offers)) in
  let lanes (test : Z -> bool) :=
    Some (fold_right (fun o bits => if test (snd o) then Z.setbit bits (fst o) else bits) 0 offers) in
  match c with
  | CSync | CAligned _ => Some 0
  | CShuffle =>
      match filter (fun o => fst o =? lane) offers with [] => Some 0 | [o] => Some (snd o) | _ => None end
  | CBallot => lanes truth
  | CMatch => lanes (Z.eqb own)
  | CSum => combine Z.add 0
  | CMin => combine Z.min own
  | CMax => combine Z.max own
  | CAnd => combine Z.land own
  | COr => combine Z.lor 0
  | CXor => combine Z.lxor 0
  end.

Lemma received_sound c own lane offers v : received c own lane offers = Some v -> yields c own lane offers v.
Proof.
  destruct c; cbn; try congruence. intros chosen offer listed.
  assert (In (lane, offer) (filter (fun o => fst o =? lane) offers)) as kept
    by (apply filter_In; auto using Z.eqb_refl).
  destruct (filter _ offers) as [| o [|]]; try easy. destruct kept as [-> | []]. cbn in chosen. congruence.
Qed.

(** * Attendance *)

Record meetings := Meetings { offered : table (list (Z * Z)); over : table bool }.

Definition no_meetings : meetings := Meetings (constant []) (constant false).

Definition attend (ms : meetings) (x : entry) : meetings :=
  Meetings
    match joined x with
    | Some m => let k := meeting_key m in bind (offered ms) k (offer_of x :: lookup (offered ms) k)
    | None => offered ms
    end
    match departed x with Some m => bind (over ms) (meeting_key m) true | None => over ms end.

Definition is_return (a : action) : bool := match a with Returned => true | _ => false end.

Section Arrivals.
  Variable L : launch.

  Definition candidates (m : meeting) : list thread :=
    let size := volume (block_dim L) in
    match m with
    | OfBlock b _ _ => map (Thread 0 b) (range 0 size)
    | OfLanes b warp _ _ _ => map (Thread 0 b) (range (32 * warp) (Z.min 32 (size - 32 * warp)))
    end.

  Lemma candidates_complete m u : launched L u -> awaits m u = true -> In u (candidates m).
  Proof.
    destruct u as [device b r]. unfold launched, candidates; cbn [gpu block rank]. intros (-> & _ & within).
    destruct m; cbn [awaits block]; rewrite ?andb_true_iff, !Z.eqb_eq.
    - intros ->. apply in_map, in_range. lia.
    - intros [[-> ->] _]. apply in_map, in_range. unfold warp_of; cbn [rank].
      pose proof (Z.div_mod r 32). pose proof (Z.mod_pos_bound r 32). lia.
  Qed.

  Definition all_present (last_of : thread -> option entry) (m : meeting) : bool :=
    forallb (fun u => match last_of u with Some y => is_return (act y) || joins_in m y | None => false end ||
                      negb (awaits m u)) (candidates m).

  (** The meeting that a thread is about to leave, if any, and the value that it takes away.
      Only the first to leave counts heads. *)
  Definition depart (ms : meetings) (last_of : thread -> option entry) (previous : option entry)
      : option (option meeting * Z) :=
    match option_map (fun a => (act a, joined a)) previous with
    | Some (Arrived _ _ c own lane, Some m) =>
        if lookup (over ms) (meeting_key m) || all_present last_of m
        then option_map (pair (Some m)) (received c own lane (lookup (offered ms) (meeting_key m)))
        else None
    | _ => Some (None, 0)
    end.

  Record tracks (ms : meetings) (log : list entry) : Prop := {
    offers_tracked : forall m, lookup (offered ms) (meeting_key m) = offers_in log m;
    departures_tracked : forall y m, In y log -> departed y = Some m -> lookup (over ms) (meeting_key m) = true;
    over_all_arrived : forall m, lookup (over ms) (meeting_key m) = true -> all_arrived L log m
  }.

  Lemma tracks_nothing : tracks no_meetings [].
  Proof. split; cbn [no_meetings offered over]; intros *; now rewrite lookup_constant. Qed.

  Lemma attend_tracks ms log x : tracks ms log -> (forall m, departed x = Some m -> all_arrived L log m) ->
    tracks (attend ms x) (x :: log).
  Proof.
    intros [offers departures complete] may_leave. split; cbn [attend offered over].
    - intros m. unfold offers_in; cbn [filter]. unfold joins_in at 1.
      destruct (joined x) as [n |]; [| apply offers].
      rewrite lookup_bind. destruct (same_key_spec (meeting_key n) (meeting_key m)) as [-> |]; now rewrite offers.
    - intros y m [-> | older] left.
      + rewrite left, lookup_bind. now destruct (same_key_spec (meeting_key m) (meeting_key m)).
      + destruct (departed x); [rewrite lookup_bind; destruct (same_key _ _) |]; eauto.
    - intros m is_over. assert (all_arrived L log m) as earlier.
      { destruct (departed x) as [n |]; [| auto]. rewrite lookup_bind in is_over.
        destruct (same_key_spec (meeting_key n) (meeting_key m)) as [->%meeting_key_injective |]; auto. }
      intros u running awaited. destruct (earlier u running awaited) as (y & ? & ?). exists y. cbn. auto.
  Qed.

  Lemma all_present_sound log last_of m : (forall u, last_of u = latest log u) ->
    all_present last_of m = true -> all_arrived L log m.
  Proof.
    unfold all_present. rewrite forallb_forall. intros lasts present u running awaited.
    specialize (present u (candidates_complete m u running awaited)).
    rewrite awaited, orb_false_r, lasts in present.
    destruct (latest log u) as [y |] eqn:found; [| easy]. apply find_some in found as [listed ?%same_thread_iff].
    exists y. apply orb_true_iff in present as [returned | ?%joins_in_iff]; [destruct (act y); try easy |]; auto.
  Qed.

  Lemma depart_sound ms log last_of (x : entry) v : tracks ms log -> (forall u, last_of u = latest log u) ->
    depart ms last_of (latest log (who x)) = Some (departed x, v) -> (forall w, act x = Left w -> w = v) ->
    departs_properly L log x /\ forall m, departed x = Some m -> all_arrived L log m.
  Proof.
    intros tracked lasts result value. unfold depart in result.
    assert (forall m, lookup (over ms) (meeting_key m) ||
      all_present last_of m = true -> all_arrived L log m) as complete
      by (intros m [? | ?]%orb_true_iff; [now apply tracked | now apply (all_present_sound log last_of)]).
    split.
    - intros a s g c own lane m previous arrived named. rewrite previous in result. cbn [option_map] in result.
      rewrite arrived, named, (offers_tracked _ _ tracked) in result. specialize (complete m).
      destruct (_ || _); [| easy]. destruct (received _ _ _ _) eqn:got; [| easy]. injection result as <- <-.
      repeat split; auto. intros w ->%value. now apply received_sound.
    - intros m left. rewrite left in result. destruct (option_map _ (latest _ _)) as [[[] [n |]] |]; try easy.
      specialize (complete n). destruct (_ || _); [| easy]. destruct (received _ _ _ _); [| easy].
      injection result as <- _. auto.
  Qed.
End Arrivals.
