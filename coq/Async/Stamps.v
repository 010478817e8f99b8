(** Stamps: tuples of registers that grow, in dictionary order, from each stamped access of a thread to its next.
    So they tell which of two came first where counts do not. They start afresh at each step of some streams.
    Mirrored by [cuq_lsp/prove/asynchronous/stamps.py]. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Async.Slots.
Import ListNotations.
Local Open Scope positive_scope.
Local Open Scope Z_scope.

(** A ghost for each component holds that of the latest stamp. *)
Record stamping := Stamping {
  components : list positive; restarts : list positive;
  stamps : list (site * list expr); stamp_keys : list key; stamp_hints : list loop_hint
}.

Definition component (l : list expr) (g : positive) : expr := nth (pred (Pos.to_nat g)) l (Const 0).

Fixpoint sorts_before (gs : list positive) (a b : positive -> Z) : Prop :=
  match gs with [] => False | g :: rest => a g < b g \/ a g = b g /\ sorts_before rest a b end.

Fixpoint sorting_term (gs : list positive) (a b : positive -> expr) : expr :=
  match gs with [] => stated false | g :: rest => either (a g << b g) (both (a g == b g) (sorting_term rest a b)) end.

Lemma sorts_trans gs a b c : sorts_before gs a b -> sorts_before gs b c -> sorts_before gs a c.
Proof. induction gs; cbn; [easy | intuition lia]. Qed.

Lemma sorts_alike gs a a' b : (forall g, a g = a' g) -> sorts_before gs a b -> sorts_before gs a' b.
Proof. intros Same. induction gs; cbn; rewrite <- ?Same; tauto. Qed.

Lemma sorting_holds c v gs a b x y : (forall g, In g gs -> eval c v (a g) = x g /\ eval c v (b g) = y g) ->
  holds c v (sorting_term gs a b) <-> sorts_before gs x y.
Proof.
  induction gs as [| g gs IH]; intros Values; cbn [sorting_term sorts_before]; autorewrite with formulas; [easy|].
  destruct (Values g (in_eq _ _)) as [-> ->]. now rewrite IH by auto using in_cons.
Qed.

Section Stamps.
  Variables (C : counting) (T : stamping) (k : kernel).

  Definition stamp_of (s : stmt) : option (list expr) :=
    match access_of s with Some (site, _, _) => lookup site (stamps T) | None => None end.

  Definition is_restart (s : stmt) : bool :=
    match s with Operate _ _ _ => existsb (fun g => selects C g (shape_in s)) (restarts T) | _ => false end.

  Definition keep_stamp (s : stmt) (g : positive) : option expr :=
    match stamp_of s with
    | Some l => Some (beforehand (component l g))
    | None => if is_restart s then Some (Const 0) else None
    end.

  Definition growth_goal (d : description) : list goal :=
    match stamp_of (statement d) with
    | Some l =>
        let grows := sorting_term (components T) (fun g => Var g~1~1) (fun g => beforehand (component l g)) in
        [facts (learn (option_map negation (two_states (earlier d) (earlier d) (Const 0) grows)) (later d))]
    | None => []
    end.

  Definition stamping_goals : list goal :=
    let r := describe keep_stamp (body k) (stamp_keys T) (stamp_hints T) in
    map (fun g => g ++ one_thread k) (goals r ++ flat_map growth_goal (steps r)).

  Definition stamp_terms (V : fields) (d : description) : option (positive -> expr) :=
    match stamp_of (statement d) with
    | Some l =>
        let term g := term_of (earlier d) (component l g) in
        if forallb (fun g => if term g then true else false) (components T)
        then Some (fun g => match term g with Some t => localised V t | None => Const 0 end) else None
    | None => None
    end.

  (** What holds if [U] comes before [V] in one thread. *)
  Definition stamped_before (U V : fields) (d d' : description) : expr :=
    match stamp_terms U d, stamp_terms V d' with
    | Some a, Some b =>
        implies (all (map (fun g => same (Counted g) U V) (restarts T))) (sorting_term (components T) a b)
    | _, _ => stated true
    end.

  Variable X : execution.
  Hypothesis executed : executes X k.
  Hypothesis stamping_holds : Forall contradictory stamping_goals.
  Local Notation L := (launch_of X).

  Section Thread.
    Variables (t : thread) (log : list transition).
    Hypotheses (is_launched : launched L t) (its_log : log_of k X t log).
    Local Notation c := (context_of L t).

    Definition stamp_at (m : transition) (l : list expr) (g : positive) : Z :=
      eval c (get (on_entry m)) (component l g).

    Lemma stamp_grows past m rest l : log = past ++ m :: rest -> stamp_of (doing m) = Some l ->
      sorts_before (components T) (ghosts c keep_stamp past) (stamp_at m l).
    Proof.
      intros Split Stamp. pose proof stamping_holds as Goals. unfold stamping_goals in Goals.
      rewrite Forall_map in Goals.
      apply (Forall_impl (refuted c)), Forall_app in Goals as [Loops Growth].
      2: { intros g Goal v Holds. apply (Goal c v), Forall_app.
           split; [| apply one_thread_holds; [apply executed|]]; assumption. }
      destruct (proj2 (describe_sound _ _ _ _ _ _ _ its_log Loops) _ _ _ Split)
        as (d & v & Step & [Statement Facts Terms _]).
      rewrite Forall_flat_map, Forall_forall in Growth. specialize (Growth d Step). unfold growth_goal in Growth.
      rewrite Statement, Stamp in Growth. apply Forall_inv in Growth. specialize (Growth v).
      destruct (two_states _ _ _ _) as [claim|] eqn:Claim; [| contradiction].
      destruct (holds_decided c v claim) as [Holds | ?%holds_negation]; [| destruct Growth; now constructor].
      unfold holds in Holds. rewrite (two_states_eval _ _ _ _ _ _ _ _ _ Terms Terms Claim) in Holds. revert Holds.
      apply sorting_holds. intros g _. split; [reflexivity | apply beforehand_eval].
    Qed.

    Lemma stamps_grow past m l between : stamp_of (doing m) = Some l ->
      Forall (fun n => is_restart (doing n) = false) between -> forall rest, log = past ++ m :: between ++ rest ->
      forall b, sorts_before (components T) (ghosts c keep_stamp (past ++ m :: between)) b ->
        sorts_before (components T) (stamp_at m l) b.
    Proof.
      assert (Kept : forall log n l' g, stamp_of (doing n) = Some l' ->
        ghosts c keep_stamp (log ++ [n]) g = stamp_at n l' g).
      { intros ? n l' g Stamp. rewrite ghosts_last. unfold advance, keep_stamp at 1. rewrite Stamp.
        apply beforehand_eval. }
      intros Stamp. induction between as [| n between IH] using rev_ind; intros Steady rest Split b;
        [apply sorts_alike; auto|].
      rewrite <- app_assoc in Split. rewrite app_comm_cons, app_assoc. intros Later.
      apply Forall_app in Steady as [Steady Last%Forall_inv]. apply (IH Steady _ Split).
      destruct (stamp_of (doing n)) as [l'|] eqn:Next.
      - eapply sorts_trans; [apply (stamp_grows _ n rest l') | revert Later; apply sorts_alike]; auto.
        now rewrite <- app_assoc.
      - revert Later. apply sorts_alike. intros g. rewrite ghosts_last. unfold advance, keep_stamp at 1.
        now rewrite Next, Last.
    Qed.

    Lemma stamps_in_order i j m n l l' : (i < j)%nat -> nth_error log i = Some m -> nth_error log j = Some n ->
      stamp_of (doing m) = Some l -> stamp_of (doing n) = Some l' ->
      (forall h x, (i < h < j)%nat -> nth_error log h = Some x -> is_restart (doing x) = false) ->
      sorts_before (components T) (stamp_at m l) (stamp_at n l').
    Proof.
      intros Before First (front & rest & Split & <-)%nth_error_split Stamp Stamp' Steady.
      rewrite Split, nth_error_app1 in First by assumption.
      apply nth_error_split in First as (past & between & -> & <-).
      apply (stamps_grow past m l between Stamp) with (rest := n :: rest);
        [| now rewrite Split, <- app_assoc | eapply stamp_grows; eassumption].
      apply Forall_forall. intros x [h At]%In_nth_error.
      assert (h < length between)%nat by (apply nth_error_Some; congruence).
      apply (Steady (length past + S h)%nat); [rewrite app_length; cbn; lia|].
      rewrite Split, <- app_assoc, nth_error_app2, Nat.add_comm, Nat.add_sub by lia. cbn. now rewrite nth_error_app1.
    Qed.

    Lemma restart_counts i h j x : (i < h < j)%nat -> nth_error log h = Some x -> is_restart (doing x) = true ->
      Exists (fun g => count C X g (Event t i) < count C X g (Event t j)) (restarts T).
    Proof.
      intros Between At Restarts.
      assert (Shape : shape_at X (Event t h) = shape_in (doing x)).
      { unfold shape_at, action_at. cbn. pose proof its_log as (? & ? & <- & _).
        rewrite nth_error_map, nth_error_app1, At by (apply nth_error_Some; congruence). symmetry.
        apply (faithful_shape c); [| now destruct (doing x)].
        eapply Forall_forall, nth_error_In, At. eapply log_faithful, its_log. }
      destruct (doing x); try discriminate. apply existsb_exists in Restarts as (g & ? & Selected).
      rewrite <- Shape in Selected. apply Exists_exists. exists g. split; [assumption|].
      apply Z.le_lt_trans with (count C X g (Event t h)); [apply count_le | apply count_lt]; cbn; easy || lia.
    Qed.
  End Thread.

  Definition stamped_in_order (e f : event) (d d' : description) (v v' : valuation) : Prop :=
    forall w U V, po (graph_of X) e f -> shows C X w U (Filling e v) -> shows C X w V (Filling f v') ->
      holds (at_launch X) w (stamped_before U V d d').

  Hypothesis counting_holds : Forall contradictory (counting_goals C k).

  Lemma logged_in_order e f log d d' v v' : happens (graph_of X) e -> log_of k X (thread_of e) log ->
    in_log X log e d v -> in_log X log f d' v' -> stamped_in_order e f d d' v v'.
  Proof.
    intros Launched%(happens_launched _ _ executed) Log (m & At & Statement & Terms) (n & At' & Statement' & Terms').
    intros w U V (_ & _ & Thread & Before) First Second. unfold stamped_before, stamp_terms.
    rewrite Statement, Statement'.
    destruct (stamp_of (doing m)) as [l|] eqn:Stamp; [destruct (forallb _ _) eqn:Known|]; try easy.
    destruct (stamp_of (doing n)) as [l'|] eqn:Stamp';
      [destruct (forallb (fun g => if term_of (earlier d') _ then _ else _) _) eqn:Known'|];
      try easy.
    autorewrite with formulas. rewrite Forall_map, Forall_forall. intros Alike.
    eapply sorting_holds, (stamps_in_order _ _ Launched Log _ _ _ _ _ _ Before At At' Stamp Stamp').
    2: { intros h x Between Step. apply not_true_iff_false.
         intros (g & Same%Alike%holds_eq & Less)%(restart_counts _ _ Log _ _ _ _ Between Step)%Exists_exists.
         rewrite First, Second in Same. destruct e, f. cbn in *. subst. lia. }
    intros g Listed.
    rewrite forallb_forall in Known, Known'. generalize (Known g Listed), (Known' g Listed).
    destruct (term_of (earlier d) _) eqn:Term, (term_of (earlier d') _) eqn:Term'; try easy.
    rewrite (localised_eval _ _ _ _ _ First), (localised_eval _ _ _ _ _ Second). cbn [its_event its_values].
    now rewrite (Terms _ _ Term), (Terms' _ _ Term'), <- Thread.
  Qed.

  Theorem has_two_steps e f : happens (graph_of X) e -> happens (graph_of X) f -> exists d d' v v',
    (In d (steps (counted_steps C k)) /\ fits_step C X e d v) /\
      (In d' (steps (counted_steps C k)) /\ fits_step C X f d' v') /\
    stamped_in_order e f d d' v v' /\ stamped_in_order f e d' d v' v.
  Proof.
    intros Happens Happens'. destruct (has_log _ _ executed (thread_of e)) as [log Log].
    destruct (has_logged_step C X k executed e log counting_holds Happens Log) as (d & v & ? & ? & ?).
    assert (Threads : thread_of e = thread_of f \/ thread_of e <> thread_of f)
      by (rewrite <- (one_thread_iff k X executed) by assumption; lia).
    destruct Threads as [Same |].
    - pose proof Log as Log'. rewrite Same in Log'.
      destruct (has_logged_step C X k executed f log counting_holds Happens' Log') as (d' & v' & ? & ? & ?).
      exists d, d', v, v'. eauto 8 using logged_in_order.
    - destruct (has_step C X k executed f counting_holds Happens') as (d' & v' & ?). exists d, d', v, v'.
      repeat apply conj; try easy; intros ? ? ? (_ & _ & ? & _); congruence.
  Qed.
End Stamps.
