(** The checker of witnesses against [initialised]. After the replay it follows an unsupplied value along
    the reads and meetings that the witness lists, running each thread on its way again with marks. *)

From Coq Require Import ZArith Bool Lia List FMapPositive.
From Cuq Require Export Kernel.Init Witness.Check.
From Cuq Require Import Witness.Meetings.
Import ListNotations.
Local Open Scope Z_scope.

Definition action_eq_dec (a b : action) : {a = b} + {a <> b}.
Proof. repeat decide equality. Defined.

Definition value_in (a : action) : Z := match a with Accessed _ _ _ _ _ _ v _ | Left v => v | _ => 0 end.

Record position := Position { acted : nat; standing : state; marks_now : registers; passing_taint : bool }.

Section Thread.
  Variables (c : context) (patience : nat) (receipts : list nat).

  Definition is_controlled (p : position) : bool :=
    existsb (tainted c (values (standing p)) (marks_now p)) (controls (standing p)).

  Definition moved (p : position) (a : option action) (next : state) (unsupplied : bool) : position :=
    let later := marks_after c (standing p) (marks_now p) unsupplied in
    Position (length (emitted a) + acted p) next later (tainted c (values next) later (output (standing p))).

  (** Up to [2 ^ depth] silent steps, ending early where [stop] holds. Says whether more could follow. *)
  Fixpoint silently (stop : position -> bool) (depth : nat) (p : position) : position * bool :=
    match depth, (if stop p then None else step c (standing p) 0) with
    | S less, Some (None, next) =>
        match silently stop less (moved p None next false) with
        | (later, true) => silently stop less later
        | ended => ended
        end
    | S _, _ => (p, false)
    | O, _ => (p, true)
    end.

  Definition repeat_action (so_far : option position) (a : action) : option position :=
    match so_far with
    | Some earlier =>
        let p := fst (silently (fun _ => false) patience earlier) in
        match step c (standing p) (value_in a) with
        | Some (Some b, next) =>
            if action_eq_dec a b then Some (moved p (Some a) next (any (Nat.eqb (acted p)) receipts)) else None
        | _ => None
        end
    | None => None
    end.
End Thread.

Section Checker.
  Variables (k : kernel) (L : launch) (patience : nat) (log : list entry).
  Local Notation X := (execution_of L log).

  Definition receipts_of (known : list event) (t : thread) : list nat :=
    map index_of (filter (fun e => same_thread (thread_of e) t) known).

  (** Just after [e], if the [known] events receive unsupplied values. *)
  Definition after_event (known : list event) (e : event) : option position :=
    let t := thread_of e in
    fold_left (repeat_action (context_of L t) patience (receipts_of known t)) (firstn (S (index_of e)) (trace X t))
      (Some (Position 0 (start (body k)) (PositiveMap.empty Z) false)).

  Definition is_passing_taint (known : list event) (x : entry) : bool :=
    match after_event known (event_of x) with Some p => passing_taint p &&
      Nat.eqb (acted p) (S (index x)) | None => false end.

  Definition is_shuffle (what : collective) : bool := match what with CShuffle => true | _ => false end.

  (** A read, or the departure after an arrival, if that receives an unsupplied value too. *)
  Definition receipt (known : list event) (x : entry) : option event :=
    match act x, touched x, joined x with
    | Arrived _ _ what _ lane, _, Some m =>
        let departure := Event (who x) (S (index x)) in
        let givers := filter (fun y => joins_in m y && (negb (is_shuffle what) || (lane_of (who y) =? lane))) log in
        match action_at X departure with
        | Some (Left _) =>
            if match givers with [] => is_shuffle what | _ => any (is_passing_taint known) givers end
            then Some departure else None
        | _ => None
        end
    | _, Some f, _ =>
        let unsupplied offset :=
          match source_at x offset with
          | Some w => is_passing_taint known (entry_at log (event_of w))
          | None => negb (is_global (place_of f))
          end in
        if is_read x && any unsupplied (offsets f) then Some (event_of x) else None
    | _, _, _ => None
    end.

  Definition with_receipt (known : list event) (time : Z) : list event :=
    match at_time log time with
    | Some x => match receipt known x with Some e => e :: known | None => known end
    | None => known
    end.

  (** [x] stores such a value to global memory, or is the last action before one controls its thread. *)
  Definition is_use (known : list event) (x : entry) : bool :=
    let c := context_of L (who x) in
    let stored := match touched x with Some f => is_global (place_of f) && (0 <? width_of f) | None => false end in
    stored && is_passing_taint known x ||
    match after_event known (event_of x) with
    | Some p => is_controlled c (fst (silently c (is_controlled c) patience p))
    | None => false
    end.

  (** * Soundness *)

  Variable receives : event -> Prop.
  Hypothesis log_valid : valid L log.
  Hypothesis spread : spreads k X receives.

  Definition reached (t : thread) (p : position) : Prop :=
    marked k X receives t (acted p) (standing p) (marks_now p) (passing_taint p).

  Lemma silently_sound t stop depth : forall p, reached t p ->
    let later := fst (silently (context_of L t) stop depth p) in reached t later /\ acted later = acted p.
  Proof.
    induction depth as [| less IH]; intros p here; cbn [silently]; [easy |]. destruct (stop p); [easy |].
    destruct (step _ _ 0) as [[[|] next] |] eqn:stepped; try easy.
    destruct (IH (moved (context_of L t) p None next false)) as [further same].
    { now apply (marked_step k X receives t _ _ _ _ _ _ _ false here stepped). }
    destruct (silently _ _ less (moved _ _ _ _ _)) as [later [|]]; [| easy].
    destruct (IH later further) as [? ->]. auto.
  Qed.

  Lemma actions_sound t known : Forall receives known -> forall actions rest p, trace X t = actions ++ rest ->
    fold_left (repeat_action (context_of L t) patience (receipts_of known t)) actions
      (Some (Position 0 (start (body k)) (PositiveMap.empty Z) false)) = Some p ->
    reached t p /\ acted p = length actions.
  Proof.
    intros listed. induction actions as [| a actions IH] using rev_ind; intros rest p whole.
    - intros [= <-]. split; constructor.
    - rewrite <- app_assoc in whole. rewrite fold_left_app, last_length. cbn [fold_left].
      destruct (fold_left _ actions _) as [earlier |]; [| easy]. destruct (IH _ earlier whole eq_refl) as [here count].
      unfold repeat_action. destruct (silently_sound t (fun _ => false) patience _ here) as [ready same].
      set (q := fst _) in *. destruct (step _ _ _) as [[[b |] next] |] eqn:stepped; try easy.
      destruct (action_eq_dec a b) as [<- |]; [intros [= <-] | easy]. split; [| cbn; congruence].
      apply (marked_step k X receives t _ _ _ _ _ _ _ _ ready stepped).
      + intros _. unfold action_at. cbn [thread_of index_of].
        now rewrite whole, same, count, nth_error_app2, Nat.sub_diag.
      + intros (i & ([u j] & <- & [found <-%same_thread_iff]%filter_In)%in_map_iff & ->%Nat.eqb_eq)%any_iff.
        now apply (proj1 (Forall_forall _ _) listed).
  Qed.

  Lemma after_event_sound known e p : Forall receives known -> after_event known e = Some p -> reached (thread_of e) p.
  Proof. intros listed found. eapply actions_sound, found; [easy | symmetry; apply firstn_skipn]. Qed.

  Lemma is_passing_taint_sound known x : Forall receives known -> is_passing_taint known x = true ->
    passes_taint k X receives (event_of x).
  Proof.
    unfold is_passing_taint. intros listed. destruct (after_event _ _) as [p |] eqn:found; [| easy].
    apply after_event_sound in found; [| easy]. unfold reached in found.
    intros [hands count%Nat.eqb_eq]%andb_prop. rewrite hands, count in found. now exists (standing p), (marks_now p).
  Qed.

  Lemma touched_covers (x : entry) f offset : In x log -> touched x = Some f -> In offset (offsets f) ->
    covers (graph_of X) (event_of x) (place_of f) offset.
  Proof.
    intros in_x footprint within%in_range. exists f.
    now rewrite <- touched_eq, <- (node_listed L log log_valid x in_x).
  Qed.

  Lemma departure_sound known (x : entry) s g what own lane m v :
    Forall receives known -> In x log -> act x = Arrived s g what own lane -> joined x = Some m ->
    action_at X (Event (who x) (S (index x))) = Some (Left v) ->
    let givers := filter (fun y => joins_in m y && (negb (is_shuffle what) || (lane_of (who y) =? lane))) log in
    match givers with [] => is_shuffle what | _ => any (is_passing_taint known) givers end = true ->
    receives (Event (who x) (S (index x))).
  Proof.
    intros listed in_x arrives named left givers unsupplied.
    apply (through_meetings _ _ _ spread (event_of x) s g what own lane v); [| easy |].
    { now rewrite action_listed, arrives. }
    destruct (joined_arrival L log log_valid x m in_x named) as (s' & h & n & arrived & is_m).
    assert (h = g) as ->.
    { destruct arrived as [(? & ? & ? & acted) _]. rewrite action_listed, arrives in acted by easy. congruence. }
    destruct givers as [| first rest] eqn:all.
    - right. destruct what; try easy. split; [easy |]. intros f [joining from].
      apply (in_nil (a := entry_at log f)). rewrite <- all. apply filter_In.
      pose proof (joins_same_meeting L log log_valid _ _ _ joining) as same.
      rewrite (entry_at_listed L _ log_valid x in_x), named in same.
      destruct joining as (_ & _ & ? & ? & _ & [? _]%arrival_joined & _); [| easy].
      now rewrite (proj2 (joins_in_iff _ _) same), who_entry_at, from, Z.eqb_refl.
    - left. rewrite <- all in unsupplied.
      apply any_iff in unsupplied as (y & [in_y [also%joins_in_iff from]%andb_prop]%filter_In & hands).
      exists (event_of y). split; [split | eauto using is_passing_taint_sound].
      + subst m. eapply same_meeting_joins; eassumption.
      + intros ->. now apply Z.eqb_eq.
  Qed.

  Lemma receipt_sound known x e : Forall receives known -> In x log -> receipt known x = Some e -> receives e.
  Proof.
    intros listed in_x. unfold receipt.
    assert (forall f, touched x = Some f -> forall test, is_read x && any test (offsets f) = true ->
      test = (fun offset => match source_at x offset with
                            | Some w => is_passing_taint known (entry_at log (event_of w))
                            | None => negb (is_global (place_of f))
                            end) -> receives (event_of x)) as reading.
    { intros f footprint test [read (offset & within & unsupplied)%any_iff]%andb_prop ->.
      apply (through_memory _ _ _ spread _ (place_of f) offset); [| now apply touched_covers |].
      - apply is_read_iff. now rewrite <- (node_listed L log log_valid x in_x).
      - cbn [source graph_of source_of execution_of]. rewrite (entry_at_listed L _ log_valid x in_x).
        destruct (source_at x offset) as [w |]; cbn [option_map]; [| now apply negb_true_iff].
        rewrite <- (entry_at_event log (event_of w)). eauto using is_passing_taint_sound. }
    destruct (act x) eqn:arrives, (joined x) as [m |] eqn:named, (touched x) as [f |]; try easy;
      try (destruct (is_read x && _) eqn:test; [intros [= <-]; eauto | easy]).
    all: destruct (action_at _ _) as [[] |] eqn:left; try easy.
    all: destruct (match filter _ log with [] => _ | _ => _ end) eqn:test; [intros [= <-] | easy].
    all: eapply departure_sound; eassumption.
  Qed.

  Lemma receipts_sound times : Forall receives (fold_left with_receipt times []).
  Proof.
    apply fold_left_keeps; [| constructor]. intros known time listed. unfold with_receipt.
    destruct (at_time log time) as [x |] eqn:found; [apply find_some in found as [in_x _] | easy].
    destruct (receipt known x) eqn:received; eauto using receipt_sound.
  Qed.

  Lemma is_use_sound known x : Forall receives known -> In x log -> is_use known x = true -> ~ never_used k X receives.
  Proof.
    intros listed in_x [[stored hands]%andb_prop | controlled]%orb_prop [unstored uncontrolled].
    - destruct (touched x) as [[[id | |] offset width] |] eqn:footprint; try easy. apply Z.ltb_lt in stored.
      apply (unstored (event_of x) id offset); [| eauto using is_passing_taint_sound].
      apply (touched_covers x _ offset in_x footprint), in_range. cbn in *. lia.
    - destruct (after_event _ _) as [p |] eqn:found; [| easy]. apply after_event_sound in found; [| easy].
      apply (silently_sound _ (is_controlled (context_of L (who x))) patience), proj1, uncontrolled in found.
      + unfold is_controlled at 1 in controlled. unfold who in *. cbn [launch_of execution_of] in found. congruence.
      + now destruct (past_of L log x log_valid in_x) as (? & _ & [] & _).
  Qed.
End Checker.

(** [way] has the times of the reads and arrivals that the value passes, in order. *)
Definition check_init (way : list Z) (k : kernel) (w : witness) : judgement :=
  let L := launch_for k (launched_as w) in
  check (fun log _ last => is_use k L 26 log (fold_left (with_receipt k L 26 log) way []) last) k w.

Theorem use_confirmed way k w : check_init way k w = Confirmed -> ~ initialised k.
Proof.
  intros (log & x & y & ok & executing & _ & in_y & use)%check_with_sound safe.
  destruct (safe _ executing) as (receives & spread & unused).
  exact (is_use_sound _ _ _ _ _ ok _ _ (receipts_sound _ _ _ _ _ ok spread way) in_y use unused).
Qed.
